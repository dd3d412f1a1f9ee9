"""Runs programs on a framework with an API of its own, as source code in that API."""
