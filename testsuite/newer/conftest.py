"""Moor as it was built here, on a newer libfabric and PMIx. `contrib/test newer` installs them.

TEST_NEWER names the conda-forge environment that has the two.
"""

import os
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parent.parent / "cluster"))

from cluster.conftest import (binary, commons, hello, installation, lab, new_lab,  # noqa: E402, F401
                              open_lab, publish, shared_lab)


@pytest.fixture(scope="session")
def newer(publish):  # noqa: F811
    if "TEST_NEWER" not in os.environ:
        pytest.skip("needs the environment that `contrib/test newer` installs")
    return publish(Path(os.environ["TEST_NEWER"])) / "lib"
