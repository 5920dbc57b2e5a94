"""The HTML report and the export, built from tables that have passed disclosure control."""
