"""Launch scripts: the commands that start a training, and how many processes each starts."""
