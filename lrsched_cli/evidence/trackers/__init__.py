"""Experiment trackers: stores that hold several runs, each with its metrics and its settings."""
