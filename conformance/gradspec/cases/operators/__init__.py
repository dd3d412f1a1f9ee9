"""Operator cases: each operator's description, and how it becomes programs."""
