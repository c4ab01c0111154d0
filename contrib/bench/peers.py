"""The MPIs that Moor is measured against: how to get them, and how to run one binary on each."""

import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

CONTRIB = Path(__file__).resolve().parent.parent
FOLDER = Path(os.environ.get("BENCH_PEERS", CONTRIB.parent / "build/peers"))
FROM_CONDA = {"mpich5": "mpich=5", "mvapich": "mvapich=4", "impi": "impi_rt", "ompi5": "openmpi=5"}
NAMES = ["mpich4", "mpich5", "mvapich", "impi", "ompi4", "ompi5"]

Variables = dict[str, str]


@dataclass
class Library:
    mpiexec: str
    variables: Variables
    tcp_only: Variables  # these keep every message off shared memory
    compiler: str = "mpicc.mpich"  # one binary serves all that have MPICH's ABI
    binding: list[str] = field(default_factory=lambda: ["-bind-to", "core"])
    oversubscribed: list[str] = field(default_factory=list)
    takes_standby: bool = False  # over TCP, it runs as on a cluster with a second network

    @property
    def flavour(self) -> str:
        """How Debian names what it has built for this ABI."""
        return self.compiler.removeprefix("mpicc.")

    def run(self, ranks: int, command: list[str], is_tcp: bool = False, folder: Path | None = None,
            seconds: int = 300) -> "subprocess.CompletedProcess[str]":
        """Two ranks are bound to a core each."""
        placement = self.binding if ranks == 2 else self.oversubscribed
        launcher = [self.mpiexec, *placement, "-n", str(ranks)]
        if is_tcp and self.takes_standby:
            assert ranks == 2
            launcher = [str(CONTRIB / "bench/with-standby"), self.mpiexec]
        # Not subprocess's own timeout, which looks only every 50 ms.
        return subprocess.run(["timeout", str(seconds), *launcher, *command],
                              env=os.environ | self.variables | (self.tcp_only if is_tcp else {}), cwd=folder,
                              stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)


def install(names: list[str]) -> None:
    subprocess.run([CONTRIB / "install-packages", "bench", "clients"], check=True)
    for name in FROM_CONDA.keys() & names:
        if not (FOLDER / name / "bin/mpiexec").exists():
            subprocess.run(["micromamba", "create", "--quiet", "--yes", "--override-channels", "--channel",
                            "conda-forge", "--prefix", FOLDER / name, FROM_CONDA[name]],
                           check=True, stdout=sys.stderr)


def tcp_provider() -> str:
    """The one that Moor takes. libfabric 1.18 gave it the older one's name."""
    return "tcp" if subprocess.call(["pkg-config", "--atleast-version=1.18", "libfabric"]) == 0 else "net"


def with_mpich_abi(name: str, library: str = "libmpi.so.12") -> Variables:
    """The binary asks for Debian's name of the library."""
    alias = FOLDER / "aliases" / name / "libmpich.so.12"
    alias.parent.mkdir(parents=True, exist_ok=True)
    alias.unlink(missing_ok=True)
    alias.symlink_to(FOLDER / name / "lib" / library)
    return {"LD_LIBRARY_PATH": f"{alias.parent}:{FOLDER / name}/lib"}


def open_mpi(mpiexec: str, variables: Variables, for_tcp: Variables) -> Library:
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    return Library(mpiexec, variables | as_root,
                   {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "tcp,self", "OMPI_MCA_btl_tcp_if_include": "lo"}
                   | for_tcp, "mpicc.openmpi", ["--bind-to", "core"], ["--oversubscribe"])


def libraries(prefix: Path, names: list[str], has_standby: bool = True) -> dict[str, Library]:
    """Moor is the last."""
    ucx = {"MPIR_CVAR_NOLOCAL": "1", "UCX_TLS": "tcp,self"}
    ofi = {"FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
    intel = FOLDER / "impi"
    intel_paths = {"I_MPI_ROOT": str(intel), "FI_PROVIDER_PATH": f"{intel}/lib",
                   "PATH": f"{intel}/bin:{os.defpath}"}
    known = {
        "mpich4": Library("mpiexec.mpich", {}, ucx | {"UCX_NET_DEVICES": "lo"}),
        "mpich5": Library(f"{FOLDER}/mpich5/bin/mpiexec", with_mpich_abi("mpich5"),
                          ofi | {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": "ofi"}),
        "mvapich": Library(f"{FOLDER}/mvapich/bin/mpiexec", with_mpich_abi("mvapich", "libmpi.so.0"), ucx),
        "impi": Library(f"{intel}/bin/mpiexec",
                        with_mpich_abi("impi") | intel_paths,
                        ofi | {"I_MPI_COLL_INTRANODE": "pt2pt", "I_MPI_FABRICS": "ofi"},
                        binding=["-genv", "I_MPI_PIN_PROCESSOR_LIST", "0,1"]),
        "ompi4": open_mpi("mpiexec.openmpi", {}, {"OMPI_MCA_osc": "pt2pt"}),  # or it has no windows over TCP
        "ompi5": open_mpi(f"{FOLDER}/ompi5/bin/mpiexec", {"LD_LIBRARY_PATH": f"{FOLDER}/ompi5/lib"}, {}),
    }
    moor = Library(f"{prefix}/bin/mpiexec", {"LD_LIBRARY_PATH": f"{prefix}/lib"},
                   {} if has_standby else {"MOOR_SHM": "off", "MOOR_IFACE": "lo"}, takes_standby=has_standby)
    return {name: known[name] for name in names} | {"moor": moor}
