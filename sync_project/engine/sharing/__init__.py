"""Lets other workers take chunks and ranges off the holder of a sync's lease."""
