"""The strict provider catches what it should, and its personalities differ as the real providers do."""

import errno

import pytest

from personalities import PERSONALITIES

# For each trial of misuse.c: its result, or words from the message of its violation.
EVERYWHERE = {
    "read_within_bounds": 42,
    "read_beyond_bounds": "are not within the target's region, 64 bytes",
    "read_without_the_right": "was not registered for this access",
    "read_a_closed_region": "no open region with the key",
    "inject_too_much": "exceeds inject_size",
    "change_a_buffer_in_flight": "the buffer of fi_send was changed before its completion",
    "change_a_long_buffer_before_it_is_fetched": "before it was fetched",
    "close_the_queue_first": "a queue that an endpoint uses",
}
USUALLY = {
    "close_the_endpoint_before_its_region": 0,
    "reuse_a_context": 0,
    "use_a_long_tag": 0,
    "flood": 0,
    "name_another_domain": -errno.ENODATA,
}
WITH_LOCAL_REGIONS = {
    "send_without_a_descriptor": "no descriptor, which FI_MR_LOCAL demands",
    "send_beyond_the_descriptor": "not within its descriptor's region",
    "close_a_region_in_use": "a region that 1 operations still use",
}
OWN = {
    "mlx5": {**WITH_LOCAL_REGIONS, "share_receives": 0, "ask_for_depth_4096": 0, "ask_for_10000_peers": 0,
             "count_registrations_of_three": 1, "count_receives_until_refused": 2048},
    "irdma": {"share_receives": -errno.ENODATA, "ask_for_depth_4096": -errno.ENODATA,
              "ask_for_10000_peers": -errno.EINVAL},
    "efa": {**WITH_LOCAL_REGIONS, "count_registrations_of_three": 3, "count_registrations_of_three_sends": 1},
    "cxi": {"close_the_endpoint_before_its_region": "regions are bound (-FI_EBUSY)",
            "use_a_long_tag": "more than 48 bits", "flood": "unexpected messages", "flood_in_hybrid_mode": 0,
            "send_without_a_descriptor": 0, "count_receives_until_refused": 1024},
    "opx": {"reuse_a_context": "the context is in use", "count_endpoints_until_refused": 16,
            "name_another_domain": 0, "count_registrations_of_three": 0},
}
WITH_A_GPU = {
    "receive_into_gpu_memory": 42,
    "inject_gpu_memory": "GPU memory cannot be injected",
    "send_unregistered_gpu_memory": "no descriptor for GPU memory",
    "register_gpu_memory_without_hmem": "registered without FI_HMEM",
    "name_another_gpu": "names GPU 1 for memory of GPU 0",
    "keep_a_region_of_freed_gpu_memory": "GPU memory has been freed",
}


def assert_trials_end_as(expected, on_cluster, program, personality, **settings):
    violations = [words for words in expected.values() if isinstance(words, str)]
    run = on_cluster(personality, program("testsuite/fabrics/programs/misuse.c", "-lfabric"),
                     PERSONALITIES[personality][0], *expected, **settings)
    assert run.stdout.splitlines() == [f"{trial} {'aborted' if isinstance(end, str) else end}"
                                       for trial, end in expected.items()], run.stderr
    assert run.returncode == 99
    for line, words in zip(run.stderr.splitlines(), violations, strict=True):
        assert line.startswith(f"strict {personality}: violation in misuse: ") and words in line


@pytest.mark.parametrize("personality", PERSONALITIES)
def test_each_trial_ends_as_on_the_real_provider(on_cluster, program, libfabric_version, personality):
    expected = {**EVERYWHERE, **USUALLY, **OWN[personality]}
    if personality == "opx" and libfabric_version >= (2, 0):
        del expected["name_another_domain"]  # a recent libfabric drops the entry itself
    assert_trials_end_as(expected, on_cluster, program, personality)


@pytest.mark.parametrize("personality", ["mlx5", "efa", "cxi"])
def test_gpu_memory_needs_a_proper_registration(on_cluster, program, driver, personality):
    assert_trials_end_as(WITH_A_GPU, on_cluster, program, personality, STRICT_GPUS="on", **driver)
