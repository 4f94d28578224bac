"""Hologres as a target."""
