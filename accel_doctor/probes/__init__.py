"""All of the I/O, and no judgement. A probe is found by being in this folder."""
