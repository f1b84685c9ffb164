"""One module for each command's report."""
