"""A task's NIC follows the GPU that Slurm gave it, on nodes whose kernel files are staged."""

import json
import os

import pytest

# GPU 0 shares a switch with ib1, and GPU 1 with ib0. Without GPUs, a node's first task would get ib0.
STAGE = """
ip address add 10.2.0.10$node/24 dev ib1
ip link set ib1 up
mkdir /tmp/dev
mount --rbind /dev /tmp/dev
for folder in /dev /proc/driver /sys/bus /sys/class; do mount -t tmpfs none $folder; done
ln -s /tmp/dev/* /dev
mkdir -p /sys/bus/pci/devices
for name in ctl 0 1; do ln -sf null /dev/nvidia$name; done
for gpu in 0 1; do
    switch=/sys/bus/pci0000:00/0000:00:0$gpu.0 address=0000:1$gpu:00.0 nic=/sys/class/net/ib$((1 - gpu))
    mkdir -p $switch/$address $switch/0000:2$gpu:00.0 $nic /proc/driver/nvidia/gpus/$address
    ln -s $switch/$address /sys/bus/pci/devices
    ln -s $switch/0000:2$gpu:00.0 $nic/device
    echo "Device Minor: $gpu" >/proc/driver/nvidia/gpus/$address/information
done
"""


@pytest.mark.skipif(not os.path.isdir("/proc/driver"), reason="this kernel has no /proc/driver to mount on")
def test_each_task_gets_the_nic_beside_the_gpu_that_slurm_gave_it(new_lab, binary):
    lab = new_lab(gpus=2)
    for number, node in enumerate(lab.nodes, 1):
        lab.admin("switch", f"mtu=$(ip -o link show {node}-ib0 | cut -d ' ' -f 5)\n"
                            f"ip link add {node}-ib1 mtu $mtu type veth peer name ib1 mtu $mtu"
                            f" netns $(cat /run/lab/{node}.pid)\n"
                            f"ip link set {node}-ib1 master fabric up")
        lab.admin(node, f"node={number}{STAGE}")
    request = "-N2", "--ntasks-per-node=2", "--gpus-per-task=1"

    told = lab.srun(*request, "sh", "-c", "echo $CUDA_VISIBLE_DEVICES $MOOR_RANK_IFACE", MOOR_IFACE="ib*")
    assert sorted(told.stdout.splitlines()) == ["0 ib1", "0 ib1", "1 ib0", "1 ib0"], told.stderr

    for mpi in sorted({lab.mpi, "moor"}):
        job = lab.srun(*request, "--moor-explain=json", binary("testsuite/cluster/programs/hello.c"), mpi=mpi,
                       MOOR_IFACE="ib*")
        assert job.returncode == 0, job.stderr
        nics = json.loads(job.stderr)["nodes"][0]["nics"]
        assert [(nic["interface"], nic["ranks"], nic["gpus"]) for nic in nics] == [
            ("ib0", "1", [{"index": 1, "shared": "PCIe switch"}]),
            ("ib1", "0", [{"index": 0, "shared": "PCIe switch"}])]
