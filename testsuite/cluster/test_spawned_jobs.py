"""Where spawned processes run on a real Slurm cluster, what they are given, and how long the step lasts."""

import pytest

from lab import await_hello_lines, the_message

FINISHED = ["child has finished"] * 2


@pytest.fixture(scope="session")
def children(binary):
    return binary("testsuite/mpi/programs/children.c")


def lines_of(job):
    assert (job.returncode, job.stderr) == (0, ""), job.stderr
    return job.stdout.splitlines()


def outlive(lab, children, how, launch):
    (lab.work / "parent-has-finished").unlink(missing_ok=True)
    if launch == "mpiexec":
        return lab.run("salloc", "--quiet", "-N2", lab.installation / "bin/mpiexec", children, "outlive", how)
    mpi, options = {"pmix": ("pmix", "-N2"), "moor": ("moor", "-N2"), "one task": (lab.mpi, "-n1"),
                    "pmix with no plugin": ("pmix", "-N2"), "pmi2 with no plugin": ("pmi2", "-N2"),
                    "moor with no SPANK plugin": ("moor", "-N2")}[launch]
    if launch.endswith("plugin"):
        lab.plugstack(None)
    return lab.srun(options, children, "outlive", how, mpi=mpi)


def slow(*cases):
    return [pytest.param(*case, marks=pytest.mark.slow) for case in cases]


@pytest.mark.parametrize("how, launch", [
    ("grandchildren", "pmix"), ("well", "pmix with no plugin"), ("_exit", "mpiexec"),
    *slow(("grandchildren", "moor"), ("grandchildren", "pmi2 with no plugin"), ("grandchildren", "mpiexec"),
          ("well", "one task"), ("well", "moor with no SPANK plugin"))])
def test_the_step_stays_open_for_children_that_outlast_finalize(lab, children, how, launch):
    assert lines_of(outlive(lab, children, how, launch)) == FINISHED * (2 if how == "grandchildren" else 1)


@pytest.mark.parametrize("how, launch", [
    ("status", "moor"), ("abort", "pmix"),
    *slow(("status", "pmix"), ("abort", "moor"), ("status", "pmix with no plugin"),
          ("abort", "pmix with no plugin"), ("abort", "one task"), ("abort", "mpiexec"))])
def test_a_late_failure_of_a_child_is_the_steps(lab, children, how, launch):
    job = outlive(lab, children, how, launch)
    assert job.returncode == {"status": 5, "abort": 7}[how] and "the spawned program" in the_message(job)


def test_a_childs_failure_is_not_that_of_the_steps_next_program(lab, children):
    script = '"$0" outlive status; echo first $?; "$0" outlive well'
    job = lab.srun("-N1", "-n2", "sh", "-c", script, children)
    assert (job.returncode, job.stdout.count("first 5")) == (0, 2), job.stderr


def in_allocation(lab, children, *words):
    """One parent on n1, in an allocation with two slots on each of three nodes."""
    mpiexec = ["salloc", "--quiet", "-N3", "--ntasks-per-node=2", lab.installation / "bin/mpiexec", "-n", 1]
    return lines_of(lab.run(*mpiexec, children, "place", *words, timeout=120))


def test_children_go_where_the_keys_say_within_an_allocation(lab, children):
    (lab.work / "hosts").write_text("n3:2\nn2 slots=1\n")
    assert in_allocation(lab, children, 3, "hostfile", "hosts", "then", 4, "map_by", "node") == [
        "n3 n3 n2", "n1 n2 n3 n2"]


@pytest.mark.slow
def test_children_that_follow_a_disconnect_get_the_slots_of_the_last(lab, children):
    assert in_allocation(lab, children, 5, "then", 5, "then", 5) == ["n1 n2 n2 n3 n3"] * 3


@pytest.mark.slow
def test_a_step_may_add_another_node_of_its_allocation(lab, children):
    job = lab.run("salloc", "--quiet", "-N3", *lab.srun_command(), "-N2", "-n2", "-wn1,n2",
                  children, "place", 2, "add-host", "n3:2", "then", 1, "host", "n3")
    assert lines_of(job) == ["n3 n3", "n3"]


def test_a_child_does_not_get_the_variables_of_its_parents_node(lab, children):
    names = ["GPU_DEVICE_ORDINAL", "SLINGSHOT_SVC_IDS", "ZE_AFFINITY_MASK"]
    script = " ".join(f"{name}=$SLURMD_NODENAME" for name in names) + ' exec "$@"'
    job = lab.srun("-N2", "-wn1,n2", "sh", "-c", script, "sh", children, "variables", "n2", *names)
    expected = [f"child {name}=" for name in names] + [f"parent {name}=n1" for name in names]
    assert sorted(lines_of(job)) == expected


@pytest.mark.slow
def test_parents_do_not_wait_for_children_that_were_lost_with_a_nodes_agent(lab, children):
    (lab.work / "parent-has-finished").unlink(missing_ok=True)
    process = lab.start("srun", "--quiet", "--mpi=moor", "-N2", "-wn1,n2", children, "outlive", "quietly")
    await_hello_lines(process, 2)
    lab.kill("moor-agent agent", "n2")
    job = lab.finish(process)
    assert job.returncode != 0 and "still running when the step ended on n2" in job.stderr
