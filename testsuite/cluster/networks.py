"""Running `hello` on two nodes, and finding out from the kernel's counters where its messages went."""

import json

from lab import places, the_message

PAYLOAD = 2_000_000  # far more than probes and Slurm send


def counters(lab):
    links = json.loads(lab.admin("n1", "ip -json -statistics link"))
    return {link["ifname"]: link["stats64"]["tx"]["bytes"] for link in links}


def exchange(lab, hello, *options, **variables):
    """Gives the job, with `carriers`: the interfaces over which n1 sent its payload."""
    before = counters(lab)
    job = lab.srun("-N2", "--nodelist=n1,n2", *options, hello, f"bytes={PAYLOAD}", **variables)
    job.carriers = {name for name, sent in counters(lab).items() if sent - before[name] >= PAYLOAD}
    return job


def quietly_on(job):
    """The carriers of a job that must have been healthy."""
    assert set(places(job)) == {"n1", "n2"}
    return job.carriers


def warning(job, carrier):
    """The one message of a job that must have run to its end over `carrier`."""
    assert (job.returncode, job.carriers, len(job.stdout.splitlines())) == (0, {carrier}, 2), job.stderr
    return the_message(job)


def refusal(job):
    """The one message of a job that must have stopped before it sent anything."""
    assert (job.returncode != 0, job.carriers, job.stdout) == (True, set(), ""), job.stderr
    return the_message(job)


def report(job, must_run=True):
    """The explanation in JSON."""
    assert job.returncode == 0 or not must_run, job.stderr
    [line] = [line for line in job.stderr.splitlines() if line.startswith("{")]
    return json.loads(line)


def on_both(lab, script):
    """Runs commands on n1 and n2, with $k the node's number and $other the other's."""
    for k in (1, 2):
        lab.admin(f"n{k}", f"k={k} other={3 - k}\n{script}")


def add_second_fabric_port(lab, subnet):
    """Gives each node an ib1 like its ib0, on the same switch, at SUBNET.10K."""
    for k in (1, 2):
        lab.admin("switch", f"ip link add n{k}-ib1 mtu 2044 up master fabric type veth "
                            f"peer name ib1 mtu 2044 netns $(cat /run/lab/n{k}.pid)")
    on_both(lab, f"""echo 2 | tee /proc/sys/net/ipv4/conf/ib*/rp_filter
                     ip address add {subnet}.10$k/24 dev ib1; ip link set ib1 up""")
