"""Copies a table into a stage, and publishes the stage."""
