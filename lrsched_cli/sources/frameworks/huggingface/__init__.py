"""Hugging Face Trainer, and the programs that wrap it."""
