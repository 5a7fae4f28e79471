"""The subjects of `explain`."""
