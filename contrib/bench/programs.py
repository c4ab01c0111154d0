"""Whole programs that Debian built for each ABI. A function gives the seconds that a right answer took."""

import re
import statistics
import time
from pathlib import Path

import peers

ONE_THREAD = ["env", "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1"]

WATER = """start water
geometry units au
 O 0 0 0
 H 0 1.430 -1.107
 H 0 -1.430 -1.107
end
basis spherical
 * library cc-pvtz
end
task ccsd energy
"""

# The tester's memory is fixed, so it factors a small matrix many times, in blocks of 32 on a grid of 1 by 2.
LU_ORDER = 700
LU_REPEATS = 15
LU_SIZES = f"{LU_ORDER} " * LU_REPEATS
LU_PROBLEM = "\n".join(["'LU'", "'MPI'", "'LU.out'", "6", str(LU_REPEATS), LU_SIZES, LU_SIZES,
                        *"1 32 1 1 1 1 1 1 2 1.0 F".split(), ""])


def nwchem(library: peers.Library, folder: Path) -> float | None:
    (folder / "water.nw").write_text(WATER)
    began = time.perf_counter()
    job = library.run(2, [*ONE_THREAD, f"nwchem.{library.flavour}", "water.nw"], folder=folder, seconds=60)
    is_right = job.returncode == 0 and re.search(r"Total CCSD energy: +-76\.33", job.stdout)
    return time.perf_counter() - began if is_right else None


def lu(library: peers.Library, folder: Path) -> float | None:
    (folder / "LU.dat").write_text(LU_PROBLEM)
    tester = next(Path("/usr/lib").glob(f"*/scalapack/{library.flavour}-tests/xdlu"))
    job = library.run(2, [*ONE_THREAD, str(tester)], folder=folder, seconds=60)
    rates = re.findall(r"^WALL .* (\S+) +PASSED", job.stdout, re.M)
    if job.returncode != 0 or len(rates) != LU_REPEATS:
        return None
    return 2 / 3 * LU_ORDER**3 / 1e6 / statistics.median(map(float, rates))


BY_NAME = {"nwchem": nwchem, "lu": lu}
