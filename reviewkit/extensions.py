"""How a part reaches an optional or a higher one without importing it. `__init__` registers them."""

import pkgutil
from collections.abc import Callable
from typing import Any

_PLACES: dict[str, str] = {}


def register(**places: str) -> None:
    """Each place is a module, or `module:name`. Nothing is loaded until it is asked for."""
    _PLACES.update(places)


def extension(name: str) -> Any:
    return pkgutil.resolve_name(_PLACES[name])


def report_hooks(hook: str) -> list[Callable[..., Any]]:
    """That function of each part that has it, among those registered under a name that ends in `_report`.

    `page_section`, `workbench_section` and `interview_section` take a `CandidateViews`, for a `View` or None.
    `line_links(views)` gives a link for lines of the source, as `CandidateViews.line_links` has them.
    `export_fields(cohort, standing)` gives keys for that candidate in the JSON export.
    """
    parts = (extension(name) for name in _PLACES if name.endswith("_report"))
    return [getattr(part, hook) for part in parts if hasattr(part, hook)]
