"""Reads the binary log over the replication protocol and turns it into the model's changes."""
