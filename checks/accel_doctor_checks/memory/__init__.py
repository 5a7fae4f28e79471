"""Who holds each device's memory, and why a job ran out of it."""
