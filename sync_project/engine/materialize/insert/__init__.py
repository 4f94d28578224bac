"""INSERT INTO: the results of a query, in a table that others may write too."""
