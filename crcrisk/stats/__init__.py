"""Statistical functions on arrays, with no I/O."""
