"""Decides a target table's columns."""
