"""The loop that runs a sync, and what it needs to keep running."""
