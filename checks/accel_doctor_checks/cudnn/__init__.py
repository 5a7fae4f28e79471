"""The cuDNN that loads."""
