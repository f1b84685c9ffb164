"""File syntax, read as data and apart from what the keys mean."""
