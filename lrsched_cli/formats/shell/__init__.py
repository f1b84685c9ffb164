"""Shell scripts as data: their statements are followed and their words expanded, and nothing is run."""
