"""A tenth set: forty faults of sizes, values and options, written without sight of the suite."""

# Importing a module declares its faults.
from . import arithmetic, networks, sizes, values  # noqa: F401
