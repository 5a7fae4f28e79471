"""The text and tables above the findings."""
