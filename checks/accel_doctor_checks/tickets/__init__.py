"""What the messages in a ticket mean."""
