"""MySQL's bytes to Arrow. A value comes out the same from a SELECT as from the binlog."""
