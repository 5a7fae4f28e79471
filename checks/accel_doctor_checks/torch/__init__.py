"""Whether torch is installed, fits this machine, and computes."""
