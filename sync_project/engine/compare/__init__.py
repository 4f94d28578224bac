"""Compares a task's rows with its source, and mends those that differ."""
