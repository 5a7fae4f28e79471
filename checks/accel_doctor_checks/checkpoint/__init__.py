"""Whether a checkpoint will load here."""
