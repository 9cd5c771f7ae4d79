"""One entry of test data for each op. `tests/every_op` derives its tests from them."""

import importlib
import pkgutil

ENTRIES = [
    entry
    for module in pkgutil.iter_modules(__path__)
    for entry in getattr(importlib.import_module(f"{__name__}.{module.name}"), "ENTRIES", [])
]
