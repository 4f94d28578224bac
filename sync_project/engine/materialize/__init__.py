"""Turns source rows into target rows: as a mirror, or as the results of an INSERT."""
