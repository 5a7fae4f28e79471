"""Whether the devices are there, healthy and open to this user."""
