"""Re-planning a run for another batch or length."""
