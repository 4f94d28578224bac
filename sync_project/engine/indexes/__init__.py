"""Gives a mirror the secondary indexes of its source tables."""
