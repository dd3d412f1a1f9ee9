"""Ten faults that two ordinary backward passes cannot see, written without sight of the suite."""

# Importing a module declares its faults.
from . import batching, passes, tangents  # noqa: F401
