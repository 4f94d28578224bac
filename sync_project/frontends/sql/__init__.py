"""Script text to statements."""
