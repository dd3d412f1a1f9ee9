"""Random programs, for the search and for part of the fixed suite."""
