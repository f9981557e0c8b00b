"""One function for each API method: it checks the request, and says what the engine must do."""

import importlib
import pkgutil

from perdure.service.methods import METHODS, plan

__all__ = ["METHODS", "plan"]

# Each module adds its methods to the table as it is imported.
for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
