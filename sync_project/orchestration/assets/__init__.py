"""Tables and catalogs as assets."""
