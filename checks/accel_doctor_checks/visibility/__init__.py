"""The variables that choose which devices a job sees."""
