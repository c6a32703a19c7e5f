"""How a server tells a kernel whose it is. The name is never in a widget, where a browser could change it."""

import os

REVIEWER = "REVIEWKIT_REVIEWER"
MEMBER = "REVIEWKIT_PANEL_MEMBER"
SERVED = "REVIEWKIT_SERVED"


def served_as(role: str) -> str:
    """The name on the personal link that opened this page, if they have that role."""
    return os.environ.get(role, "") if os.environ.get(SERVED) else ""
