"""Mends the rows that a verification found wrong."""
