"""Fit a loss law to finished runs, and predict the loss under other schedules."""
