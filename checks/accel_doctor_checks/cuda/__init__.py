"""The CUDA libraries and the toolkit."""
