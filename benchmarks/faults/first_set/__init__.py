"""Thirty more faults, written after the first 140 and likewise without sight of the suite."""

# Importing a module declares its faults.
from . import arithmetic, memory, networks  # noqa: F401
