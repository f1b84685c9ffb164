"""One module for each command's report: `print_report` for people, and `as_data` for JSON."""
