"""Iceberg commits one table at a time, and this sink is atomic all the same.

A transaction writes Parquet files that no table lists yet. One commit to the state table then checks the lease
and stores the records, together with each table's *pending* change. That is the moment at which it counts.
Each pending change then becomes one commit to its table. After a crash, the next worker makes those commits.
"""
