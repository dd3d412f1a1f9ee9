"""Checks a user's own code: records it as a program, and finds where a backend gets it wrong."""
