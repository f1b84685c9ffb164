"""Questions about schedules: pure functions with frozen results."""
