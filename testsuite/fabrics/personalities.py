"""The personalities of the strict provider, each with the stack and the card that a job must take."""

import pytest

PERSONALITIES = {
    "mlx5": ("verbs;ofi_rxm", "mlx5_0:1"),
    "irdma": ("verbs;ofi_rxm", "irdma0:1"),
    "efa": ("efa", "rdmap0s0:1"),
    "cxi": ("cxi", "cxi0:1"),
    "opx": ("opx", "hfi1_0:1"),
}


def slow_unless(is_sampled):
    """The marks of a test that `make check` runs only if it is in the sample."""
    return [] if is_sampled else [pytest.mark.slow]
