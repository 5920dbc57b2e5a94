"""The Spark engine: the same SQL and steps, on a cluster that shares the store."""
