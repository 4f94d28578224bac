"""Each turns one kind of text into a description of a pipeline."""
