"""The way from a graded run to the cohort's model: limited, recorded, and played back from then on."""

import contextlib
import functools
import json
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from reviewkit.errors import EndpointError
from reviewkit.extras.models import vetting
from reviewkit.extras.models.calls import passed_headers
from reviewkit.extras.models.conversations import Prompt, conversation
from reviewkit.extras.models.matching import nearest, with_new_ids
from reviewkit.extras.models.outages import TRY_LATER
from reviewkit.extras.models.pinned import NotOffered, PinnedModel, tokens_of
from reviewkit.extras.models.scripted import count_reply, models_reply
from reviewkit.extras.models.speaking import error_reply
from reviewkit.extras.models.store import Shelf, StoredReply, Tape, TapedCall, reply_for
from reviewkit.extras.models.variables import client_variables, proxy_variables
from reviewkit.extras.models.wires import PATHS, Route, route_of
from reviewkit.files import Tree, encodable
from reviewkit.graders.cases import Case
from reviewkit.graders.endpoints import Endpoint, Reply, Request
from reviewkit.graders.findings import Failure, Note, Sentence, Undecided, Unproved
from reviewkit.graders.talks import ModelLine, Talk
from reviewkit.graders.transcript import ModelStep, Transcript
from reviewkit.packet.manifest import ModelAllowance
from reviewkit.pins import digest_json, digest_tree
from reviewkit.records import Usage

_NOTICEABLE_WAIT = 0.5
_MOST_RERUNS = 12
_MOST_BYTES_IN_A_TOKEN = 10

_PREDICTIONS = ("note", "The conversation is not shown, since good predictions are the hidden labels.")
_HOSTED = Sentence("The submission tried to reach a hosted service, and the sandbox has no network.")
_OTHER_PATH = Sentence("The submission asks the model's endpoint for something that is not offered.")
_NO_EMBEDDINGS = Sentence("The submission asks for embeddings, and the cohort has no embedding model.")
_UNSUPPORTED = Sentence("The submission uses a setting that the cohort's model does not support.")
_IMPATIENT = Sentence("The submission stopped waiting for the model. Its reply is kept, so grade again.")
_SEALED = Sentence("This is no example, since its prompt quotes what is sealed.")
_DAMAGED = Sentence("A stored reply of the model is missing or has changed. Restore it from a backup.")


@dataclass(repr=False)
class Recorder:
    """What all of one candidate's runs share."""

    model: PinnedModel
    allowance: ModelAllowance
    public: Shelf
    sealed: Shelf
    owner: str = ""
    packets: Sequence[str] = ("",)
    """The packet's pin, and those of others that run alike. Under any other, a case may have other inputs."""
    examples: Collection[str] = ()
    """The cases that may be shown though they are not public, as JSON."""
    is_sealed: Callable[[str], bool] = lambda request: False
    """Whether the request of such a case holds what may not be stored outside `sealed/`."""
    has_hidden_labels: bool = False
    """What a model says of the public cases is then a prediction of them, and is sealed too."""
    reruns: int = 0


class RecordedLine(ModelLine):
    def __init__(self, recorder: Recorder, work: str = "", cases: Sequence[Case] = ()) -> None:
        self.recorder, self._work = recorder, work
        not_public = [case for case in cases if not case.public]
        is_hidden = any(case.model_dump_json() not in recorder.examples for case in not_public)
        self.is_of_examples = bool(not_public) and not is_hidden
        self.predicts = recorder.has_hidden_labels and any(case.public for case in cases)
        is_sealed = is_hidden or self.predicts
        self.shelves = [recorder.sealed, recorder.public] if is_sealed else [recorder.public]
        """Where replies are looked for. What is new goes to the first."""
        self.waited = 0.0
        self._open: list[_Sitting] = []
        self._between = _Sitting(self, [], records=False)
        """For calls that come while no case is in hand, as a service's may."""
        self._closed: dict[tuple[str, str], _Sitting] = {}

    def __call__(self) -> Endpoint:
        return _RunEndpoint(self)

    def for_cases(self, files: Tree, cases: Sequence[Case]) -> "RecordedLine":
        return RecordedLine(self.recorder, digest_tree(files), cases)

    @contextlib.contextmanager
    def attending(self, subject: str, name: str) -> Iterator[Talk]:
        with self._sit([digest_json([pin, self._work, subject]) for pin in self.recorder.packets]) as sitting:
            self._closed[subject, name] = sitting
            yield sitting.talk

    @contextlib.contextmanager
    def replaying(self, recorded: Transcript) -> Iterator[Talk]:
        tapes = [each.recording for each in recorded.only(ModelStep) if each.recording]
        with self._sit(tapes, records=False) as sitting:
            yield sitting.talk

    def wants_a_rerun(self) -> bool:
        was_left = any(sitting.was_left for sitting in self._closed.values())
        if self.recorder.model.outage or not (was_left or self.waited > _NOTICEABLE_WAIT):
            return False
        self.recorder.reruns += 1
        return self.recorder.reruns <= _MOST_RERUNS

    @property
    def usage(self) -> Usage:
        return sum((reply.usage for each in self._closed.values() for _, reply in each.heard), Usage())

    @property
    def replies(self) -> list[str]:
        return [call.digest for each in self._closed.values() for call, _ in each.heard]

    @property
    def in_hand(self) -> "_Sitting":
        return [self._between, *self._open][-1]

    @contextlib.contextmanager
    def _sit(self, tapes: Sequence[str], records: bool = True) -> Iterator["_Sitting"]:
        with contextlib.closing(_Sitting(self, tapes, records)) as sitting:
            self._open.append(sitting)
            try:
                yield sitting
            finally:
                self._open.remove(sitting)
                between, self._between = self._between, _Sitting(self, [], records=False)
                between.close()
                if isinstance(between.talk.ending, Undecided):
                    sitting.talk.ending = between.talk.ending


class _RunEndpoint(Endpoint):
    def __init__(self, line: RecordedLine) -> None:
        super().__init__(self._relay)
        self._line = line
        self.variables = client_variables(self.url) | proxy_variables(self.url)

    def _relay(self, request: Request) -> Reply:
        self.requests.clear()  # A service may outlast more requests than an endpoint keeps.
        try:
            return self._line.in_hand.answer(self, request)
        except _Refusal as refusal:
            status, message = refusal.args
            # The vendors' clients obey this header.
            return error_reply(status, message, {"x-should-retry": "false"})


class _Refusal(Exception):
    """A status, and a message for the work."""


@dataclass
class _RunUsage:
    """Of one run, on one subject."""

    sent: Counter[str] = field(default_factory=Counter)
    tokens: int = 0


class _Sitting:
    """The calls that are made while one subject is in hand."""

    def __init__(self, line: RecordedLine, tapes: Sequence[str], records: bool) -> None:
        self._line, self._recorder = line, line.recorder
        self._name = tapes[0] if records else ""
        self._taped = [
            call for name in tapes for call in line.shelves[0].tape(line.recorder.owner, name).calls
        ]
        self._unused = list(self._taped)
        self._runs: defaultdict[Endpoint, _RunUsage] = defaultdict(_RunUsage)
        self._waiting: list[Request] = []
        self._has_overlapped, self._answering = False, 0
        self._changed = threading.Condition()
        self.talk = Talk()
        self.heard: list[tuple[TapedCall, StoredReply]] = []
        self.was_left = False
        """Whether the work hung up while the model was thinking. What it did next is not recorded."""

    def answer(self, endpoint: Endpoint, request: Request) -> Reply:
        pin, route = self._recorder.model.pin, route_of(request.path)
        if request.method == "CONNECT":
            raise self._lack(_HOSTED, request.path)
        if route == "models":
            return models_reply(request.path, [pin.name or "any", *filter(None, [pin.embedding_name])])
        if route is None or request.method != "POST":
            raise self._lack(_OTHER_PATH, f"{request.method} {request.path}")
        if route == "count":
            return count_reply(request.body)
        if not (asked := Prompt.of(request.body).body):
            raise _Refusal(400, "The request is not a JSON object.")
        if reason := vetting.refusal(asked):
            raise self._lack(reason)
        prompt = Prompt(vetting.passed(asked, self._model_for(route)))
        with self._changed:
            self._answering += 1
            self._has_overlapped |= self._answering > 1
        try:
            return self._reply_to(endpoint, request, route, prompt)
        finally:
            with self._changed:
                self._answering -= 1
                self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self.was_left |= bool(self._waiting)
            self._changed.wait_for(lambda: not self._answering)  # What is being paid for is kept.
            if not isinstance(self.talk.ending, Undecided):
                names = {call.name for call, _ in self.heard}
                self._save(
                    [each.replace(may_stand_in=True) if each.name in names else each for each in self._taped]
                )
            if self.was_left:
                self._end(Undecided(_IMPATIENT))
        # In the tape's order and with its prompts, so that a regrade shows the same.
        places = {call.name: place for place, call in reversed([*enumerate(self._taped)])}
        self.heard.sort(key=lambda each: places[each[0].name])
        calls = (
            (PATHS[it.route], it.request.encode(), reply.status, reply.body.encode())
            for it, reply in self.heard
        )
        if turns := conversation(calls):
            shown = [_PREDICTIONS] if self._line.predicts else turns
            self.talk.steps.append(ModelStep(turns=shown, recording=self._name))

    def _model_for(self, route: Route) -> str:
        pin = self._recorder.model.pin
        if route == "embeddings":
            if pin.embedding_name or not pin.name:
                return pin.embedding_name or ""
            reason = _NO_EMBEDDINGS
        elif (route == "anthropic") in {api == "anthropic" for api in pin.apis}:
            return pin.name
        else:
            vendor = "Anthropic" if route == "anthropic" else "OpenAI"
            reason = Sentence(f"The submission calls the model in {vendor}'s format, which is not offered.")
        raise self._end(Unproved(reason), 404)

    def _reply_to(self, endpoint: Endpoint, request: Request, route: Route, prompt: Prompt) -> Reply:
        headers, text = passed_headers(request), json.dumps(prompt.body, ensure_ascii=False)
        text = encodable(text)
        if self._line.is_of_examples and self._recorder.is_sealed(text):
            raise self._end(Undecided(_SEALED))
        key = digest_json([route, json.dumps(prompt.body, sort_keys=True), headers.get("anthropic-beta")])
        with self._changed:
            run = self._runs[endpoint]
            name = f"{key}-{run.sent[key]}"
            self._admit(run, key, prompt)
            call = self._take_from_tape(route, text, name)
        if call:
            if (reply := reply_for(call, self._line.shelves)) is None:
                raise self._end(Undecided(_DAMAGED))
        else:
            ask = functools.partial(self._recorder.model.ask, route, prompt.body, headers)
            reply = self._shared(name) or self._wait_for(endpoint, request, name, ask)
        with self._changed:
            if call is None:
                is_alone = not self._has_overlapped
                call = TapedCall(
                    route=route, request=text, name=name, digest=reply.digest, may_stand_in=is_alone
                )
                self._save([*self._taped, call])
            self.heard.append((call, reply))
            run.tokens += tokens_of(call.request, reply)
            self._check_tokens(run.tokens)
        body = reply.body if call.name == name else with_new_ids(reply.body, call.request, text)
        return Reply(body, reply.status, {"content-type": reply.content_type})

    def _admit(self, run: _RunUsage, key: str, prompt: Prompt) -> None:
        self.was_left |= any(request.is_abandoned() for request in self._waiting)
        if ending := Undecided(_IMPATIENT) if self.was_left else self.talk.ending:
            raise _Refusal(502 if isinstance(ending, Undecided) else 402, ending.reason)
        if run.sent.total() >= (most := self._recorder.allowance.calls):
            reason = f"The submission went over the limit of {most} calls to the model in one run."
            raise self._end(Failure(Sentence(reason)), 402)
        self._check_tokens(
            run.tokens + sum(len(text) for _, text in prompt.messages) // _MOST_BYTES_IN_A_TOKEN
        )
        run.sent[key] += 1

    def _check_tokens(self, tokens: int) -> None:
        if tokens > (most := self._recorder.allowance.tokens):
            reason = f"The submission went over the limit of {most} tokens of the model in one run."
            raise self._end(Failure(Sentence(reason)), 402)

    def _take_from_tape(self, route: Route, request: str, name: str) -> TapedCall | None:
        """What this work was told when it last made this call for this subject."""
        call = next((each for each in self._unused if each.name == name), None)
        if not call and (near := nearest(route, request, [it for it in self._unused if it.may_stand_in])):
            # With other words changed, it may be another request, which has a reply of its own.
            call = None if near[1].steady and self._shared(name) else near[0]
        if call:
            self._unused.remove(call)
        return call

    def _shared(self, name: str) -> StoredReply | None:
        return next(filter(None, (shelf.reply(name) for shelf in self._line.shelves)), None)

    def _wait_for(
        self, endpoint: Endpoint, request: Request, name: str, ask: functools.partial[StoredReply]
    ) -> StoredReply:
        started = time.monotonic()
        with self._changed:
            self._waiting.append(request)
            endpoint.is_waiting = True
        try:
            return self._line.shelves[0].obtain(name, ask)
        except EndpointError as outage:
            # Only that next step may quote the endpoint, which may quote a hidden input.
            next_step = TRY_LATER if outage.next_step.endswith(TRY_LATER) else outage.next_step
            raise self._end(Undecided(Sentence(f"{outage.cause} {next_step}"), got=Note(outage))) from None
        except NotOffered as complaint:
            raise self._lack(_UNSUPPORTED, str(complaint)) from None
        except LookupError:
            raise self._end(Undecided(_DAMAGED)) from None
        finally:
            with self._changed:
                self._waiting = [each for each in self._waiting if each is not request]
                endpoint.is_waiting = bool(self._waiting)
                self.was_left |= request.is_abandoned()
                self._line.waited += time.monotonic() - started

    def _save(self, calls: list[TapedCall]) -> None:
        if self._name and calls != self._taped:
            self._line.shelves[0].save_tape(self._recorder.owner, self._name, Tape(calls=calls))
        self._taped = calls

    def _end(self, ending: Undecided | Failure, status: int = 502) -> _Refusal:
        """Give the case this outcome, whatever the work makes of the refusal."""
        if not self.talk.ending or isinstance(ending, Undecided) > isinstance(self.talk.ending, Undecided):
            self.talk.ending = ending
        return _Refusal(status, ending.reason)

    def _lack(self, reason: Sentence, detail: str = "") -> _Refusal:
        self.talk.need = self.talk.need or Unproved(reason, got=Note(detail[:2000]) if detail else ...)
        return _Refusal(400, detail if reason is _UNSUPPORTED else reason)
