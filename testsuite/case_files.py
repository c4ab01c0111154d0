"""Reads the files of MPI-level cases, testsuite/mpi/*.c. testsuite/mpi/test_cases.py describes them."""

import re
from pathlib import Path

FILES = sorted((Path(__file__).resolve().parent / "mpi").glob("*.c"))


def asked_by(path):
    """The comments at the top of a file, each as a list of words."""
    return {name: words.split() for name, words in re.findall(r"^// ([a-z ]+): (.*)", path.read_text(), re.M)}


def settings_of(asked):
    return dict(setting.split("=", 1) for setting in asked.get("settings", []))


def shapes_of(asked):
    """The transport and the size of each job that a file asks for."""
    ranks = asked.get("ranks", ["2"])
    for transport in asked.get("transports", ["shm", "network"]):
        for count in ranks if transport == "shm" else asked.get("network ranks", ranks):
            yield transport, count


def network_jobs():
    """Each file that suits a network, with its smallest job of several ranks, and its settings."""
    for path in FILES:
        asked = asked_by(path)
        sizes = [n for n in asked.get("network ranks", asked.get("ranks", ["2"])) if 2 <= int(n) <= 5]
        transports = asked.get("transports", ["network"])
        if {"network", "rma"} & set(transports) and sizes and "speed" not in asked:
            forced = {} if "network" in transports else {"MOOR_PROVIDER_RMA": "on"}
            yield path, sizes[0], {**forced, **settings_of(asked)}


def cases_in(text):
    return re.findall(r"^CASE\((\w+)\)", text, re.M)


def assert_all_passed(job, text):
    """`text` is the source of the cases that the finished `job` has run."""
    cases = cases_in(text)
    assert cases, "a file with no cases belongs in programs/"
    passed = re.findall(r"^ok (\w+)$", job.stdout, re.M)
    place = next((case for case in cases if case not in passed), "MPI_Finalize")
    assert (job.returncode, job.stderr) == (0, ""), f"stopped in {place}\n{job.stderr}"
    assert passed == cases
