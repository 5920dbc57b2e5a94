"""The tasks of an analysis. Each is a pure function from `AnalysisData` to result records."""
