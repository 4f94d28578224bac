"""Reads a source's log and applies its changes."""
