"""Imports all that the timed programs do, so that no timed run compiles anything."""

from importlib import import_module
from pkgutil import walk_packages

import orchestrate

LIBRARIES = "babel concurrent.futures.thread csv icu ijson lxml.etree polars requests yaml zeep zipfile"

for module in walk_packages(orchestrate.__path__, "orchestrate."):
    if not module.name.endswith("__main__") and "cluster" not in module.name:
        import_module(module.name)
for library in LIBRARIES.split():
    import_module(library)
