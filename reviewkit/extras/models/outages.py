"""Telling a failure of the endpoint from a fault in the request, and how long to wait before a retry."""

import contextlib
import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from reviewkit.errors import EndpointError
from reviewkit.extras.models.wires import Reading
from reviewkit.hosted import Response
from reviewkit.records import Usage

TRY_LATER = "Check MODEL_BASE_URL, or try again later."

_NO_CREDIT = re.compile(
    r"(?i)credit balance|insufficient[_ ](?:quota|credit|funds|balance)|billing[_ ](?:error|hard[_ ]limit)"
    r"|out of credit|credits? (?:is |are )?exhausted|specified (?:\w+ )?API usage limits"
    r"|budget(?:_| has been )exceeded"
)
_PASSING = re.compile(r"5\d\d|40[89]|429|.*(?:overloaded|rate_limit|server_error|api_error|timeout).*")


class Outage(EndpointError):
    """The endpoint failed. The cause is in our own words, and only the next step may quote the endpoint."""

    def __init__(self, cause: str, next_step: str, passing: bool = False, wait: float | None = None) -> None:
        super().__init__(cause, next_step)
        self.passing = passing
        """Whether a retry may mend it."""
        self.wait = wait
        """The seconds that the endpoint asked for."""
        self.usage = Usage()
        """What the failed reply cost."""


def outage_in(response: Response) -> Outage | None:
    """None for a success, and for a complaint about the request, such as a prompt that is too long."""
    status, said = response.status, response.body[:10_000].decode("utf-8", "replace")
    if status < 300:
        return reported_in(Reading().read(response.body))
    if status < 400:
        return Outage("The model endpoint redirected.", "Set MODEL_BASE_URL to its final address.")
    if status == 402 or (status < 500 and _NO_CREDIT.search(said)):
        return _no_credit(f"with status {status}")
    if status in (401, 403):  # Its body is dropped, since it often quotes a part of the key.
        cause = f"The model endpoint refused the key, with status {status}."
        return Outage(cause, "Check MODEL_API_KEY and MODEL_API.")
    advice = response.headers.get("x-should-retry")
    if _PASSING.fullmatch(str(status)) or advice == "true":
        meaning = {429: " (a rate limit)", 529: " (overloaded)"}.get(status, "")
        cause = f"The model endpoint answered with status {status}{meaning}."
        return Outage(cause, TRY_LATER, advice != "false", asked_wait(response.headers))
    return None


def reported_in(reading: Reading) -> Outage | None:
    """The failure that a reply reports after a status of 200."""
    if (error := reading.error) is None:
        return None
    names = (str(error.get(key) or "") for key in ("code", "type"))
    code = next((name for name in names if re.fullmatch(r"\d{3}|[a-z_]{1,40}", name)), "")
    if code == "402" or _NO_CREDIT.search(json.dumps(error)):
        outage = _no_credit("inside a reply")
    else:
        said = f"It said {quoted(error['message'])}. " if error.get("message") else ""
        cause = f"The model endpoint reported an error inside its reply{f' ({code})' if code else ''}."
        outage = Outage(cause, said + TRY_LATER, bool(_PASSING.fullmatch(code)))
    outage.usage = reading.usage.replace(calls=0, uncounted=0)
    return outage


def quoted(said: Any) -> str:
    return repr(" ".join(str(said)[:2000].split())[:300])


def asked_wait(headers: Mapping[str, str]) -> float | None:
    """The seconds that a reply asks for: in milliseconds, in seconds or as a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(name, "")):
            return float(value) * unit
    with contextlib.suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(value).timestamp() - time.time(), 0)
    return None


def _no_credit(how: str) -> Outage:
    return Outage(
        f"The model endpoint said, {how}, that the account is out of credit.",
        "Add credit, or raise the account's limit, and run this again.",
    )
