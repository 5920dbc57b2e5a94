"""The table reader and the table writer that every command shares."""
