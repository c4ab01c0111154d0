"""A real sshd on each node of a lab, run as the user with throw-away keys. It ends with the lab."""

import pwd
import shutil

import pytest

from lab import USER

SSHD = shutil.which("sshd", path="/usr/sbin:/usr/local/sbin")

SET_UP = """
mkdir -m 700 .ssh
cd .ssh
ssh-keygen -q -t ed25519 -N '' -f host_key
ssh-keygen -q -t ed25519 -N '' -f id_ed25519
echo "* $(cat host_key.pub)" >known_hosts
cp id_ed25519.pub authorized_keys
printf '%s\\n' 'Port 2222' 'KexAlgorithms curve25519-sha256' | tee config >sshd_config
echo 'User tester' >>config
printf '%s\\n' "HostKey $PWD/host_key" 'StrictModes no' 'PidFile none' 'UsePAM no' >>sshd_config
"""


def start_sshd(lab):
    """Gives the user an account in the lab, at home in its working folder, for `ssh NODE` to enter."""
    if not SSHD:
        pytest.skip("sshd is not installed; try: contrib/install-packages test")
    user = pwd.getpwnam(USER)
    accounts = [f"{name}:x:{user.pw_uid}:{user.pw_gid}::{lab.work}:/bin/sh\n" for name in (USER, "tester")]
    (lab.work / "passwd").write_text("".join(accounts) + "root:x:0:0::/root:/bin/sh\n")
    for node in ["head", *lab.nodes]:
        lab.admin(node, "chmod 644 passwd; mount --bind passwd /etc/passwd")
    assert lab.run("sh", "-ec", "umask 077" + SET_UP).returncode == 0
    for node in lab.nodes:
        started = lab.run(SSHD, "-f", lab.work / ".ssh/sshd_config", node=node)
        assert started.returncode == 0, started.stderr
        lab.admin(node, "timeout 20 sh -c 'until ss -Hltn sport = 2222 | grep -q .; do sleep 0.02; done'")
