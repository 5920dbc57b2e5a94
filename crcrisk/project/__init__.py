"""A project directory: its paths, settings, graph, initialization and refresh."""
