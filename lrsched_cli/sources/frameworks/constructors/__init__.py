"""Libraries whose schedules are built by a call, which the user pastes."""
