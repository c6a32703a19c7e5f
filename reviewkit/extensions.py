"""How the core reaches an optional part without importing it. The package's `__init__` registers them."""

import pkgutil
from typing import Any

_PLACES: dict[str, str] = {}


def register(**places: str) -> None:
    """Each place is a module, or `module:name`. Nothing is loaded until it is asked for."""
    _PLACES.update(places)


def extension(name: str) -> Any:
    return pkgutil.resolve_name(_PLACES[name])
