"""Twenty faults that show only with complex numbers, written without sight of the suite."""

# Importing a module declares its faults.
from . import conjugates, transforms, values  # noqa: F401
