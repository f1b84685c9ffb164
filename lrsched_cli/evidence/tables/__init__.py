"""Containers: each turns one kind of file into a `Table`, and knows nothing of the program that wrote it."""
