"""A hundred jobs with a random fault each, and a hundred with none on an overloaded machine.

TEST_SEED gives another hundred. Several labs run side by side.
"""

import os
import random
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import the_message
from watching import FAULTS, PROGRAM, await_heartbeats, stage, start_watched

pytestmark = pytest.mark.slow

RUNS = int(os.environ.get("TEST_RUNS", "100"))
SEED = os.environ.get("TEST_SEED", "1")
LABS = 4
LINK_TIMEOUT = 5


def campaign(new_lab, run):
    """run(lab, chance) gives a kind of run and its time, which are printed in sum."""
    def take_turns(lab, first):
        results = []
        for number in range(first, RUNS, LABS):
            try:
                results.append(run(lab, random.Random(f"{SEED}/{number}")))
                lab.check_tidy()
            except Exception as error:
                raise AssertionError(f"run {number} of seed {SEED}: {error}") from error
        return results

    labs = [new_lab(nodes=3) for _ in range(LABS)]
    with ThreadPoolExecutor(LABS) as pool:
        results = sum(pool.map(take_turns, labs, range(LABS)), [])
    assert len(results) == RUNS
    for kind in sorted({kind for kind, _ in results}):
        times = sorted(seconds for other, seconds in results if other == kind)
        print(f"{kind}: {len(times)} runs, median {times[len(times) // 2]:.1f} s, longest {times[-1]:.1f} s")


def test_every_random_fault_ends_the_job_and_is_traced_to_the_right_port(new_lab, binary):
    watched = binary(PROGRAM)

    def run(lab, chance):
        kind = chance.choice(["rank", "agent", "link"])
        rank = chance.randrange(6)
        node = lab.nodes[rank // 2]
        mode = chance.choice(["talk", "talk", "late"])
        process = start_watched(lab, watched, mode, "never", each=2, mpi=chance.choice([lab.mpi, "moor"]),
                                MOOR_LINK_TIMEOUT=str(LINK_TIMEOUT))
        if kind == "link":
            await_heartbeats(lab)
        time.sleep(chance.random() ** 2 * 2)
        began = time.monotonic()
        if kind == "rank":
            signal = chance.choice([9, 11, 15])
            lab.admin("head", f"kill -{signal} {process.ids[rank]}")
            culprit = f"rank {rank} on {node} was killed by signal {signal} "
        elif kind == "agent":
            lab.kill("moor-agent agent", node)
            culprit = f"the job has lost its agent for ranks \\d-\\d on {node},"
        else:
            kind = chance.choice(sorted(FAULTS))
            stage(lab, kind, node)
            culprit = f"ib0 on {node} has "
        job = lab.finish(process, LINK_TIMEOUT + 40)
        taken = time.monotonic() - began
        if kind in FAULTS:
            stage(lab, kind, node, mend=True)
            for other in lab.nodes:
                lab.admin(other, "ip neighbour flush dev ib0")
        assert job.returncode != 0 and re.match("moor: " + culprit, the_message(job)), (culprit, job.stderr)
        return kind, taken

    campaign(new_lab, run)


def test_no_healthy_job_raises_an_alarm_on_an_overloaded_machine(new_lab, binary):
    watched = binary(PROGRAM)

    def run(lab, chance):
        mode = chance.choice(["talk", "late", "poll"])
        began = time.monotonic()
        process = start_watched(lab, watched, mode, "enough", each=chance.randint(1, 4),
                                mpi=chance.choice([lab.mpi, "moor"]), MOOR_LINK_TIMEOUT=str(LINK_TIMEOUT),
                                MOOR_STALL_REPORT="3", MOOR_IFACE=chance.choice(["", "", "ib0"]))
        time.sleep(chance.uniform(LINK_TIMEOUT + 1, LINK_TIMEOUT + 4))
        (lab.work / "enough").touch()
        job = lab.finish(process)
        (lab.work / "enough").unlink()
        assert (job.returncode, job.stderr) == (0, "")
        return mode, time.monotonic() - began

    hogs = [subprocess.Popen(["timeout", "3600", "sh", "-c", "while :; do :; done"])
            for _ in range(2 * len(os.sched_getaffinity(0)))]
    try:
        campaign(new_lab, run)
    finally:
        for hog in hogs:
            hog.terminate()
            hog.wait()
