"""What Flink leaves to Java, for one value at a time. Nothing here knows SQL or Arrow."""
