"""Realistic faults to plant in PyTorch, to measure how many of them the suite catches.

They were written from kinds of real bugs, without sight of the suite's inputs. Importing
this package plants the one that `GRADSPEC_FAULT` names:

    GRADSPEC_FAULT=triu_multiplies_by_mask PYTHONPATH=benchmarks gradspec run --import faults
"""

import os

# Importing a module declares its faults.
from . import (  # noqa: F401
    activations,
    checks,
    complex_set,
    eighth_set,
    elementwise,
    engine,
    fifth_set,
    first_set,
    fourth_set,
    indexing,
    layers,
    layout,
    matrices,
    mode_set,
    ninth_set,
    reductions,
    second_set,
    seventh_set,
    sixth_set,
    tenth_set,
    third_set,
    writes,
)
from .planting import FAULTS, Fault, plant

__all__ = ["FAULTS", "Fault", "plant"]

if _chosen := os.environ.get("GRADSPEC_FAULT"):
    # Held for good: PyTorch drops a kernel when the library that registered it is collected.
    _planted = plant(_chosen)
