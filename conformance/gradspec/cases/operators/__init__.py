"""How each operator is called. Importing a file adds its descriptions."""

from . import elementwise, others, views
from .description import DESCRIPTIONS

__all__ = ["DESCRIPTIONS", "elementwise", "others", "views"]
