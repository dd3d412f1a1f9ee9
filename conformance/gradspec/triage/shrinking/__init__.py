"""Edits a failing program down to a small one that fails in the same way."""
