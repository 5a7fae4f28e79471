"""Whether a container has been given its devices."""
