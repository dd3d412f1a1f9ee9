"""A second set of faults, written without sight of the suite, to measure it on unknown bugs."""

# Importing a module declares its faults.
from . import arithmetic, memory, networks  # noqa: F401
