"""CTAS and CDAS: a table that is kept equal to its source table, or to the union of its shards."""
