"""The examined interpreter."""
