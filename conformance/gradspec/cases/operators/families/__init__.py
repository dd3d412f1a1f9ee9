"""How each operator is called. Importing a file adds its descriptions."""

import importlib
import pkgutil

from gradspec.cases.operators.description import DESCRIPTIONS

__all__ = ["DESCRIPTIONS"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
