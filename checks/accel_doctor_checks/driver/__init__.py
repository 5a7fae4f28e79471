"""Whether the driver is present, whole and answering."""
