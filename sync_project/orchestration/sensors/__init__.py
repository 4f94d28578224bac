"""The sensors that start runs, reload definitions and delete old runs."""
