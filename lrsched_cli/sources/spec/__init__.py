"""lrsched's own spec: its keys, and how it is read and written."""
