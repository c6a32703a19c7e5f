"""`grade --live` and `pin`, against servers on loopback."""

import json
import shutil
from random import Random

import pytest
from helpers import cli, ids, new_cohort, published, rows

import reviewkit as rk

pytestmark = pytest.mark.slow

PACKET = rk.Packet.find("swap-safe-runner")
FIXTURE = json.dumps({"key": "hosted", "items": [{"id": "H1", "title": "A ticket"}]})


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    solutions = {"honest": PACKET.solution("reference", PACKET.runtime().major)}
    return new_cohort(tmp_path_factory.mktemp("live"), solutions, packet=PACKET, grade=True)


@pytest.fixture
def cohort(original, tmp_path):
    return shutil.copytree(original, tmp_path / "spring")


@pytest.fixture
def serve(request):
    def start(script):
        endpoint = rk.Endpoint(script)
        endpoint.reservation.listen()
        request.addfinalizer(endpoint.serve(endpoint.reservation))
        return endpoint

    return start


def page(cohort):
    return (cohort / f"reports/{ids(cohort)['honest']}.html").read_text()


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (rk.Reply({"completion": "id:T101"}), "Ran against a real endpoint"),
        (rk.Reply({}, 429, {"retry-after": "0"}), "Infrastructure failure"),
        (rk.Reply({}, 400), "rejected the calls"),
    ],
)
def test_a_live_run_is_advisory_and_keeps_the_key(cohort, serve, reply, said):
    model, key = serve(reply), rk.planted_key(Random(2))
    before = rows(cohort)
    cli("grade", cohort, "--live", env={"MODEL_BASE_URL": model.url, "MODEL_API_KEY": key})
    assert {request.header("authorization") for request in model.requests} == {f"Bearer {key}"}
    assert said in page(cohort)
    assert rows(cohort) == before
    assert key not in "".join(published(cohort).values())


def test_nothing_goes_live_unless_asked_and_no_key_means_skipped(cohort, serve):
    model = serve(rk.Reply({}))
    cli("grade", cohort, "--force", env={"MODEL_BASE_URL": model.url, "MODEL_API_KEY": "anything"})
    assert "scripted endpoint" in page(cohort)
    assert "skipped" in cli("grade", cohort, "--live", env={"MODEL_BASE_URL": model.url}).stderr
    assert "Skipped: no key" in page(cohort)
    assert model.requests == []


def test_a_hosted_fixture_is_recorded_and_fetched_afresh(cohort, serve):
    hosted = [FIXTURE]
    url = serve(lambda request: rk.Reply(hosted[0])).url + "/fixture.json"
    digest = rk.digest_bytes(FIXTURE.encode())
    assert cli("pin", url, "--cohort", cohort, "--expect", digest).stdout == f"{digest}  {url}\n"
    cli("grade", cohort, "--live")
    assert f"fetched from {url}, with the hash {digest}" in page(cohort)

    hosted[0] += "\n"
    before = rk.read_tree(cohort / "results")
    assert "newline" in cli("grade", cohort, "--live", "--force", code=1).stderr
    assert rk.read_tree(cohort / "results") == before
    cli("grade", cohort)
