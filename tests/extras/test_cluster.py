"""A real scheduler and two workers, on loopback."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import threading

import pytest
from distributed import Client
from helpers import RIGHT, SOLUTIONS, add_cell, cli, new_cohort, wait_until, write

import reviewkit as rk


@pytest.fixture
def cluster(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(*words, env=None):
            argv = [sys.executable, "-m", "dask", *words, "--host", "127.0.0.1", "--no-dashboard"]
            argv += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", tmp_path / "scheduler.json"]
            process = subprocess.Popen(
                argv, env=os.environ | (env or {}), cwd=tmp_path, stderr=subprocess.DEVNULL
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        client = stack.enter_context(Client(scheduler_file=str(tmp_path / "scheduler.json"), timeout=90))

        def add_workers(*environments):
            count = len(client.nthreads()) + len(environments)
            workers = [start("worker", "--no-nanny", "--nthreads", "2", env=env) for env in environments]
            client.wait_for_workers(count, timeout=90)
            return workers

        yield client.scheduler.address, add_workers


@pytest.mark.slow
def test_a_cluster_gives_a_local_runs_results_despite_a_killed_worker_and_an_unfit_one(tmp_path, cluster):
    address, add_workers = cluster
    solutions = SOLUTIONS | {f"more-{n}": {"solution.py": RIGHT + "#" * n} for n in range(1, 8)}
    cohort = new_cohort(tmp_path, solutions)
    # Each notebook says which worker forked it, and waits until one of the workers has been killed.
    started, killed = tmp_path / "started", tmp_path / "killed"
    started.mkdir()
    pause = f"import os, time\nopen(f'{started}/{{os.getppid()}}', 'w').close()\n"
    pause += f"while not os.path.exists('{killed}'):\n    time.sleep(0.05)"
    add_cell(cohort, pause)
    local = shutil.copytree(cohort, tmp_path / "local")

    shim = "#!/bin/sh\n[ $1 = --version ] && echo Python 3.99.0 || echo $0\n"
    other_python = write(tmp_path / "bin", {"python": shim}) / "python"
    add_workers({"REVIEWKIT_PYTHON": str(other_python)})
    refused = cli("grade", cohort, "--scheduler", address, code=1).stderr
    assert "is left out: This cohort is pinned" in refused
    assert "No worker" in refused

    victim, _ = add_workers({}, {})

    def kill_when_busy():
        try:
            wait_until((started / str(victim.pid)).exists, 120)
            victim.kill()
        finally:
            killed.touch()

    killer = threading.Thread(target=kill_when_busy)
    killer.start()
    cli("grade", cohort, "--scheduler", address)
    killer.join()
    assert victim.wait(10) == -9
    rk.grade(local)
    assert rk.read_tree(cohort / "results") == rk.read_tree(local / "results")
    assert len(json.loads(rk.export(cohort))) == len(solutions)
    assert rk.verify(cohort).problems == []
