"""Training projects as sources: the rates that a script's own loop would apply.

`formats.python` follows the code. The files in `models/` tell it what a few libraries do, and record each update.
"""
