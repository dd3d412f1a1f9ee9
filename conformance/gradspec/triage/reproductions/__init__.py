"""Failures as scripts that need only the backend."""
