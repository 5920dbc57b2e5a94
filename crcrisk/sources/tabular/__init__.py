"""Plain tables with the names and columns of `records.*`."""
