"""Results as text, CSV, JSON and figures."""
