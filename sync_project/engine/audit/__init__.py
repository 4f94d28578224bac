"""The rolling comparison: beside the stream and within a budget, it finds and mends what no log tells."""
