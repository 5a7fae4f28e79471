"""Other vendors."""
