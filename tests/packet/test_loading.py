"""A packet's sealed code is loaded once, whoever asks first."""

from concurrent.futures import ThreadPoolExecutor

from helpers import write

import reviewkit as rk


def test_threads_that_open_a_packet_together_share_one_load_of_its_checks(tmp_path):
    manifest = 'format = 3\nname = "slow"\npass_mark = 1\nruntime.language = "python"\nentry.file = "a.py"\n'
    checks = "import time\ntime.sleep(0.2)\ndef works(submission, case): ...\ndef draw(rng): ...\n"
    files = {"packet.toml": manifest + 'check = [{ id = "works", points = 1 }]', "sealed/checks.py": checks}
    folder = write(tmp_path / "packet", files | {"prompt.md": "Work."})
    with ThreadPoolExecutor(4) as pool:
        loaded = list(pool.map(lambda _: rk.Packet(folder).checks.function("works"), range(4)))
    assert loaded[0] and len(set(loaded)) == 1
