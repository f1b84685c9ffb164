"""Python as data: an abstract interpreter over `ast`. Nothing is run, and nothing is imported.

A value is known, a `Term` (arithmetic on loop counters and sizes), or `Unknown`. A branch that cannot be decided is
followed both ways, and a loop's body is entered once. `timeline` then works out the terms that matter, over arrays.
"""
