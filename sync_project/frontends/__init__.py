"""A front end turns one kind of text into a pipeline description."""
