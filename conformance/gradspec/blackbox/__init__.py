"""Checks a callable by running it, with no knowledge of what it does."""
