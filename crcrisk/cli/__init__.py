"""The command line: it parses options, calls the public functions and prints their results."""
