"""The table graph and its execution, independent of the clinical domain."""
