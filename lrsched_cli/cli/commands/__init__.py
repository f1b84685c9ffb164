"""One module for each subcommand. Its function `command` parses, calls the library and renders."""
