"""Where schedules come from: a file in, a core schedule out."""
