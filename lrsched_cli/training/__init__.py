"""What runs inside the user's training process. It imports no typer, rich or matplotlib."""
