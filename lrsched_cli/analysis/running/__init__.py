"""Checks of a run that is still going on."""
