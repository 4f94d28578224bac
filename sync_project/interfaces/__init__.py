"""What a source, a sink and a catalog must do, and what the planner, the engine and its callers hand one another."""
