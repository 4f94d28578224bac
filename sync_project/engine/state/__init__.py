"""Each task's life cycle and checkpoint, in memory and as stored."""
