"""StarRocks."""
