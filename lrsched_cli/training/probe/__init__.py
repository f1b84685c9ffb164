"""What `watch` puts on a job's PYTHONPATH. It uses the standard library alone, and runs on Python 3.8."""
