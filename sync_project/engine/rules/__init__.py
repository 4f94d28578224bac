"""Shows the rest of the engine a source table under its column rules: less some columns, and with others hashed."""
