"""StarRocks as a target: SQL for tables, Stream Load for rows."""
