"""The facts of a live run, as far as pasted text tells them."""
