"""UK Biobank extracts, in every export layout."""
