"""Whether a resume continues the schedule, by a typed rate or by a checkpoint."""
