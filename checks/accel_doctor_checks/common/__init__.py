"""What the rules of several groups share."""
