"""`packet draft`: a model proposes inputs for hidden cases, from the public half of a packet alone."""

import contextlib
import itertools
import json
import re
import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from reviewkit.errors import EndpointError, InputError, PacketError, log
from reviewkit.extras.agents.drafts import (
    LONGEST_ROW,
    Draft,
    answered,
    key_of,
    open_for_drafts,
    path_of,
    stored_drafts,
)
from reviewkit.extras.models.client import MASKED_KEY, required_client
from reviewkit.extras.models.outages import quoted
from reviewkit.files import StrPath, decode, encodable
from reviewkit.graders.cases import Case, dump_cases
from reviewkit.leaks import find_credentials
from reviewkit.packet.drawing import is_hidden
from reviewkit.packet.packet import REFERENCE, Packet
from reviewkit.prepare.sandboxes import packet_sandbox
from reviewkit.prepare.submission import prepare_reference
from reviewkit.records import Usage

MOST_DRAFTS = 200

_LONGEST_WHY = 300
_INSTRUCTIONS = """You write test inputs for a take-home exercise. The user sends its prompt, its checks and \
its public rows, as JSON. Propose {count} new inputs that the prompt allows, and that would tell a careful \
solution from a careless one: boundaries, and rules that are easy to miss. Give no expected values.

Reply with one JSON object a line and nothing else, in this form:
{{"check": "the id of the check that it belongs to", {form}, "why": "a few words"}}"""
_FORMS = {"args": '"args": [the arguments of the function]', "stdin": '"stdin": "the standard input"'}


@dataclass(frozen=True)
class DraftRun:
    """What `draft_cases` did: the new drafts, and how many proposals were dropped for each reason."""

    drafts: list[Draft]
    dropped: dict[str, int]
    usage: Usage


def draft_cases(packet: StrPath | Packet, model: str, *, count: int = 20, max_tokens: int = 8000) -> DraftRun:
    """Ask a model for up to `count` inputs, and keep them in the packet's sealed/drafts/."""
    if not (0 < count <= MOST_DRAFTS and max_tokens > 0 and model.strip()):
        raise InputError(
            f"Drafting needs a model's name, and a count of 1 to {MOST_DRAFTS}.", "Correct them."
        )
    packet, secret = open_for_drafts(packet), secrets.token_bytes(32)
    if REFERENCE not in packet.solution_names():
        raise PacketError(
            f"{packet.manifest.name} has no reference solution, and only that may give an expected value.",
            f"Write it in sealed/solutions/{REFERENCE}/.",
        )
    field = "args" if packet.manifest.entry.function else "stdin"
    with packet_sandbox(packet) as sandbox:
        pool = packet.pool(secret, sandbox)
        checks = _open_checks(packet, pool, field)
        client = required_client("Drafting")
        known = {key_of(case) for case in [*pool, *(draft.case for draft in stored_drafts(packet))]}
        reserved, reference = packet.reserved_inputs(secret, sandbox), prepare_reference(packet, sandbox)
        question = _question(packet, pool, checks, field, sandbox.runtime.major)
        reply = client.complete(
            model, _INSTRUCTIONS.format(count=count, form=_FORMS[field]), question, max_tokens
        )
        if not (proposals := list(_proposals(reply.text, field))):
            how = "was cut off before its first input" if reply.cut_off else "holds no input"
            raise EndpointError(
                f"The model's reply {how}: {quoted(reply.text)}.", "Raise --max-tokens, or try another model."
            )
        if reply.cut_off:
            log.warning("The reply was cut off at --max-tokens. The inputs before the cut are used.")
        if reply.prompt_cut:
            log.warning("The server cut the prompt short, so the model saw only a part of it.")
        drafts, dropped = list[Draft](), Counter[str]()
        for proposal in proposals:
            found = _case_of(proposal, field, checks) if len(drafts) < count else "it is past --count"
            if isinstance(found, Case) and (key_of(found) in known or reserved.repeats(found)):
                found = "it repeats a case or a draft"
            if isinstance(found, Case):
                known.add(key_of(found))
                (found,) = answered(packet, reference, pool, [found])
            if isinstance(found, str):
                dropped[found] += 1
                continue
            why = encodable(str(proposal.get("why", ""))[:_LONGEST_WHY])
            drafts.append(Draft(row=dump_cases([found]).strip(), why=why, model=model))
            drafts[-1].save(path_of(packet, found))
    return DraftRun(drafts, dict(dropped), reply.usage)


def _is_row(case: Case, field: str) -> bool:
    return case.args is not None if field == "args" else case.data.keys() == {"stdin"}


def _open_checks(packet: Packet, pool: Sequence[Case], field: str) -> list[str]:
    """The checks that are made of rows. One whose rows are all public stays so, if there are others."""
    manifest = packet.manifest
    rows = [case for case in pool if _is_row(case, field) and (field == "args" or manifest.entry.command)]
    having = {case.check for case in list(filter(is_hidden, rows)) or rows}
    if checks := [check.id for check in manifest.checks if check.id in having and not check.metric]:
        return checks
    raise InputError(
        f"No check of {manifest.name} is made of rows for a function or a command, so none can be drafted.",
        "Write its cases in sealed/checks.py.",
    )


def _question(packet: Packet, pool: Sequence[Case], checks: Sequence[str], field: str, major: str) -> str:
    """Built from what a candidate is given. Nor are earlier drafts sent, since they may become hidden."""
    public = [
        {"check": case.check, "args": case.args, "expect": case.expect}
        if field == "args"
        else {"check": case.check, "stdin": case.data["stdin"], "stdout": case.expect}
        for case in pool
        if case.public and not case.spare and _is_row(case, field)
    ]
    prompt = decode(packet.handout(major)["prompt.md"])
    return json.dumps({"prompt": prompt, "checks": checks, "public rows": public}, ensure_ascii=False)


def _proposals(reply: str, field: str) -> Iterator[dict[str, Any]]:
    """Each object with an input, be it on a line, in a list or among prose, after any reasoning."""
    text = re.sub(r"(?s)\A\s*<(think(?:ing)?)>.*?(?:</\1>|\Z)", "", reply)
    decoder, end = json.JSONDecoder(), 0
    for start in itertools.islice(re.finditer(r'\{\s*"', text), 50 * MOST_DRAFTS):
        with contextlib.suppress(ValueError, RecursionError):
            if start.start() >= end and field in (found := decoder.raw_decode(text, start.start()))[0]:
                end = found[1]
                yield found[0]


def _case_of(proposal: dict[str, Any], field: str, checks: Sequence[str]) -> Case | str:
    """The input and the check, and nothing else that the model says. Or else why it is dropped."""
    given, check = proposal[field], proposal.get("check")
    if not isinstance(given, list if field == "args" else str):
        return "it is malformed"
    try:
        said = json.dumps([given, proposal.get("why")], allow_nan=False, ensure_ascii=False).encode().decode()
    except (ValueError, RecursionError):
        return "it is malformed"
    if find_credentials(said) or MASKED_KEY in said:
        return "it holds something shaped like a credential"
    if len(said) > LONGEST_ROW:
        return "it is too long for a person to read"
    case = Case(check=check if check in checks else checks[0])
    return case.replace(args=given) if field == "args" else case.replace(data={"stdin": given})
