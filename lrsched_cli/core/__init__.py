"""The mathematics of schedules: numpy only, no files."""
