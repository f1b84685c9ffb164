"""Logs and checkpoints: a file in, plain records out."""
