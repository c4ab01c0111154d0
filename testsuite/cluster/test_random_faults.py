"""Campaigns of jobs with random faults that end them, with faults that they survive, and with none.

TEST_SEED gives other runs, and TEST_RUNS another number of them. Several labs run side by side. With -s, each
campaign prints its times.
"""

import collections
import itertools
import os
import random
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import eventually, the_message
from rails import Mixed, add_second_fabric, damage
from watching import FAULTS, PROGRAM, await_heartbeats, stage, start_watched

pytestmark = pytest.mark.slow

SEED = os.environ.get("TEST_SEED", "1")
LABS = 4
LINK_TIMEOUT = 5


def print_times(kind, times):
    times = sorted(times)
    median, ninth, longest = (times[min(int(len(times) * part), len(times) - 1)] for part in (0.5, 0.9, 1))
    print(f"{kind}: {len(times)} runs, median {median:.1f} s, 90% {ninth:.1f} s, longest {longest:.1f} s")


def campaign(start_lab, run, runs, at_once=1):
    """run(lab, chance) gives a kind and a time for each of `at_once` jobs. They are printed in sum.

    TEST_TURN repeats a single call of `run`, by the number that a failure gives.
    """
    turns = range(-(-int(os.environ.get("TEST_RUNS", runs)) // at_once))
    if "TEST_TURN" in os.environ:
        turns = [int(os.environ["TEST_TURN"])]

    def take_turns(lab, first):
        results = []
        for number in turns[first::LABS]:
            try:
                results += run(lab, random.Random(f"{SEED}/{number}"))
                lab.check_tidy()
            except Exception as error:
                raise AssertionError(f"turn {number} of seed {SEED}: {error}") from error
        return results

    labs = [start_lab() for _ in turns[:LABS]]
    with ThreadPoolExecutor(LABS) as pool:
        results = sum(pool.map(take_turns, labs, range(LABS)), [])
    assert len(results) == len(turns) * at_once
    for kind in sorted({kind for kind, _ in results}):
        print_times(kind, [seconds for other, seconds in results if other == kind])
    print_times("all", [seconds for _, seconds in results])
    return [seconds for _, seconds in results]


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
        return [(kind, taken)]

    campaign(lambda: new_lab(nodes=3), run, 100)


# For each: the program, and its words.
WORKLOADS = {
    "mixed": ("mixed", []),
    "small": ("laps", []),
    "medium": ("laps", ["words=5000"]),
    "large": ("laps", ["words=100000"]),
    "polling": ("laps", ["words=1000", "poll"]),
    "forking": ("laps", ["words=20000", "fork"]),
    "window": ("laps", ["words=20000", "window"]),
}

# For each: MOOR_IFACE, and the sets of NICs that may fail together.
LAYOUTS = {
    "two rails and a standby": ("", [["ib0"], ["ib1"], ["ib0", "ib1"]]),
    "two rails": ("ib*", [["ib0"], ["ib1"]]),
    "one rail and a standby": ("ib0,eno2", [["ib0"]]),
    "one rail": ("ib0", [["ib0"]]),
}

CUTS = ["down", "unplugged", "silent", "one-way"]
FAMILIES = [CUTS, ["reset", "stray resets"], ["dead flows", "half-dead flows"], ["lossy"], ["delay"]]

# A job's only rail is still usable with these.
BEARABLE = ["stray resets", "dead flows", "half-dead flows", "delay"]


@pytest.fixture(scope="session")
def programs(binary):
    return {name: binary(f"testsuite/cluster/programs/{name}.c", "-O2")
            for name in ("mixed", "laps", "contended", "absent")}


def random_fault(chance):
    fault = chance.choice(chance.choice(FAMILIES))
    return fault, {"lossy": {"percent": chance.choice([2, 10, 30, 60])},
                   "delay": {"seconds": chance.choice([0.002, 0.01, 0.04])}}.get(fault, {})


def random_schedule(chance, nodes, nics, has_one_rail):
    """Up to three faults on each NIC in turn. Each step has `damage`'s arguments, a time, and if it lasts."""
    steps = []
    for nic in chance.sample(nics, len(nics)):
        for node in chance.sample(nodes, chance.randint(2, 3) if len(nics) == 1 else chance.randint(1, 2)):
            fault, settings = random_fault(chance)
            lasts = chance.random() < 0.6 and (fault in BEARABLE or not has_one_rail)
            steps.append(((fault, node, nic), settings, round(chance.uniform(0.05, 0.8), 2), lasts))
    return steps


def stage_schedule(lab, steps):
    """Gives the repairs of the faults that last."""
    repairs = []
    for arguments, settings, seconds, lasts in steps:
        repair = damage(lab, *arguments, **settings)
        time.sleep(seconds)
        if lasts:
            repairs.append(repair)
        else:
            repair()
    return repairs


def await_mended_fabrics(lab):
    for node in lab.nodes:
        assert eventually(lambda: lab.admin(node, "cat /sys/class/net/ib?/operstate").split() == ["up"] * 2)
        lab.admin(node, "ip neighbour flush dev ib0; ip neighbour flush dev ib1")


def finish_and_time(job):
    """Gives the job's longest pause. Its end counts as one, from its last round until srun has returned."""
    job.finish()
    return max(job.longest_round, time.time() - job.file("rounds").stat().st_mtime)


def test_jobs_outlive_cuts_resets_silent_flows_loss_and_delay_with_no_long_pause(new_lab, programs):
    at_once = 2
    crossings = itertools.cycle([True, False])

    def start_lab():
        lab = new_lab(nodes=3)
        add_second_fabric(lab, next(crossings))
        return lab

    def run(lab, chance):
        layout = chance.choice(sorted(LAYOUTS))
        iface, nics = LAYOUTS[layout]
        steps = random_schedule(chance, lab.nodes, chance.choice(nics), layout == "one rail")
        workloads = chance.sample(sorted(WORKLOADS), at_once)
        jobs = [Mixed(lab, programs[WORKLOADS[name][0]], "--mem=10", words=WORKLOADS[name][1],
                      rest=chance.choice([5, 20, 50]), patience=30, MOOR_IFACE=iface) for name in workloads]
        ends_early = [chance.random() < 0.25 for _ in jobs]  # such a job finalizes amid the faults
        try:
            for job in jobs:
                job.goes_on()
            repairs = stage_schedule(lab, steps)

            def see_out(job, is_early):
                if not is_early:
                    job.goes_on()
                return finish_and_time(job)

            with ThreadPoolExecutor(at_once) as pool:
                pauses = list(pool.map(see_out, jobs, ends_early))
        except Exception as error:
            raise AssertionError(f"{workloads} on {layout}, with {steps}: {error}") from error
        for repair in repairs:
            repair()
        await_mended_fabrics(lab)
        if max(pauses) > 10:
            print(f"pauses of {pauses} s: {workloads} on {layout}, {steps}", [job.errors for job in jobs])
        return [(layout, pause) for pause in pauses]

    pauses = campaign(start_lab, run, 200, at_once)
    for second, count in sorted(collections.Counter(map(int, pauses)).items()):
        print(f"longest pause from {second} to {second + 1} s: {count} runs")
    assert max(pauses) <= 10


@pytest.fixture
def overload():
    hogs = [subprocess.Popen(["timeout", "3600", "sh", "-c", "while :; do :; done"])
            for _ in range(2 * len(os.sched_getaffinity(0)))]
    yield
    for hog in hogs:
        hog.terminate()
        hog.wait()


def hold_up(job, hindrance, seconds, chance):
    lab = job.lab
    ranks = rf"^\S+ {job.name} "
    node = chance.choice(lab.nodes[:2])
    victims = {"a stopped rank": lambda: [chance.choice(lab.processes(ranks, node))],
               "a stopped node": lambda: lab.processes(f"{ranks}|moor-agent|^slurmstepd", node),
               "all ranks stopped": lambda: lab.processes(ranks)}.get(hindrance, list)()
    if victims:
        lab.admin("head", f"kill -STOP {' '.join(map(str, victims))}")
    if hindrance == "ranks that compute":
        job.file("compute").touch()
    time.sleep(seconds)
    job.file("compute").unlink(missing_ok=True)
    if victims:
        lab.admin("head", f"kill -CONT {' '.join(map(str, victims))}")


def test_healthy_jobs_with_overloaded_stopped_or_computing_ranks_print_nothing(new_lab, programs, overload):
    workloads = [*WORKLOADS.values(), ("laps", ["words=2000000"]), ("contended", []),
                 ("absent", ["target", "words=100000"]), ("absent", ["sender", "words=1000"])]

    def run(lab, chance):
        hindrance = chance.choice(["overload alone", "a stopped rank", "a stopped node", "all ranks stopped",
                                   "ranks that compute"])
        name, words = chance.choice([(name, words) for name, words in workloads
                                     if name == "laps" or hindrance != "ranks that compute"])
        shape = ["-N2", "-wn1,n2"] if name == "absent" else [f"--ntasks-per-node={chance.randint(1, 2)}"]
        began = time.monotonic()
        job = Mixed(lab, programs[name], *shape, words=words, rest=chance.choice([0, 20]), patience=120,
                    mpi=chance.choice([lab.mpi, "moor"]), MOOR_IFACE=chance.choice(["", "ib0"]),
                    MOOR_PROVIDER_RMA=chance.choice(["on", "off"]), MOOR_LINK_TIMEOUT=str(LINK_TIMEOUT),
                    MOOR_STALL_REPORT="3")
        job.goes_on()
        hold_up(job, hindrance, chance.uniform(LINK_TIMEOUT + 1, LINK_TIMEOUT + 7), chance)
        job.goes_on()
        time.sleep(1.5)  # for a verdict that the hindrance has set on its way
        assert job.finish() == [], (hindrance, job.process.args, job.errors)
        return [(hindrance, time.monotonic() - began)]

    campaign(lambda: new_lab(nodes=3), run, 50)
