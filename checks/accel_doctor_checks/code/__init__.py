"""Mistakes in a script's use of devices."""
