"""Jobs in real Apptainer images. `contrib/test containers` makes the images, and runs these tests.

TEST_CONTAINERS names the folder that make-images has filled. Its Apptainer needs a newer C library, so pytest
must run under `contrib/lay-over $TEST_CONTAINERS/apptainer`.
"""

import os
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parent.parent / "cluster"))

from cluster.conftest import commons, installation, lab, open_lab, publish, shared_lab  # noqa: E402, F401


@pytest.fixture(scope="session")
def containers():
    if "TEST_CONTAINERS" not in os.environ:
        pytest.skip("needs the images that `contrib/test containers` makes")
    return Path(os.environ["TEST_CONTAINERS"])


@pytest.fixture(scope="session")
def inside(containers, publish):  # noqa: F811
    """inside("same-protocol", OPTION...) gives the words that run a command in that image."""
    apptainer = publish(containers / "apptainer") / "usr/bin/apptainer"
    return lambda image, *options: [apptainer, "--silent", "exec", *options, publish(containers / image)]
