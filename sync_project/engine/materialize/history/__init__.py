"""A mirror that keeps every version of each row."""
