"""Keeps built programs and their answers in the user's cache."""
