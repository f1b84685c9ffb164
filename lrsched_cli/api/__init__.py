"""The functions of the package, one module each. A command parses its arguments, calls one of these and renders."""
