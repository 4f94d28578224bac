"""Apache Iceberg as a target and as a catalog."""
