"""The operators, one file for each family. Importing a file declares its operators."""

from . import blas, compare, elementwise, fill, index, reduce, shape, view

__all__ = ["blas", "compare", "elementwise", "fill", "index", "reduce", "shape", "view"]
