"""Pure functions from captures to facts. A parser is found by being in this folder."""
