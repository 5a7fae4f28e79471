"""Paddle, TensorFlow and JAX, from one template."""
