// The result that each agent reports to the hub after it has probed a network.
#pragma once

#include "plan/gpu_path.hpp"
#include "util/ids.hpp"

#include <array>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

namespace moor::plan {

// From a NIC of one node to a NIC of another. The reply takes the same path back.
struct Path {
    NodeId from = {};
    std::uint8_t from_nic = 0;
    NodeId to = {};
    std::uint8_t to_nic = 0;

    friend bool operator==(const Path&, const Path&) = default;

    void fields(auto& visit)
    {
        visit("from", from);
        visit("from_lane", from_nic);
        visit("to", to);
        visit("to_lane", to_nic);
    }
};

// The ways in which a probe moves data. It stops at the first that fails.
enum class ProbeOperation : std::uint8_t {
    small_packet,
    full_packet,
    packet_burst,    // a large message, in packets
    tagged_transfer, // a large message, by fi_tsend
    read_transfer,   // a large message, by fi_read
    rma_read,        // as for MPI_Get
};

constexpr auto names_of(ProbeOperation)
{
    return std::array{"small packet",    "full packet",   "packet burst",
                      "tagged transfer", "read transfer", "RMA read"};
}

enum class Symptom : std::uint8_t {
    timed_out,   // not even the small message was answered
    refused,     // the connection was rejected
    unreachable, // there is no route
    large_lost,  // the small message was answered and a later operation did not finish
    wrong_peer,  // the reply came from something other than that node of this job
    error,       // the provider reported something else; see `detail`
    misrouted,   // the kernel would send by an interface that is ruled out; `detail` names it
    damaged,     // bytes arrived that were not sent
};

constexpr auto names_of(Symptom)
{
    return std::array{"timed out", "refused", "unreachable", "large lost",
                      "stranger",  "error",   "misrouted",   "damaged"};
}

// The state of the target's address in the kernel's neighbour (ARP) table after the probe.
enum class NeighbourState : std::uint8_t { unknown, answers, silent };

constexpr auto names_of(NeighbourState)
{
    return std::array{"unknown", "answers", "silent"};
}

struct FailedProbe {
    Path path;
    Symptom symptom = Symptom::timed_out;
    NeighbourState neighbour = NeighbourState::unknown;
    std::chrono::milliseconds waited = {};
    std::string detail = {};
    ProbeOperation operation = ProbeOperation::small_packet;

    // Whether packets of all sizes have passed, so that the path itself is good.
    bool passes_packets() const { return operation > ProbeOperation::full_packet; }

    void fields(auto& visit)
    {
        visit("path", path);
        visit("symptom", symptom);
        visit("neighbour", neighbour);
        visit("waited_ms", waited);
        visit("detail", detail);
        visit("operation", operation);
    }
};

// How a prober failed: libfabric returned an error, the process died, or it stopped responding.
enum class FailureMode : std::uint8_t { failed, crashed, hung };

constexpr auto names_of(FailureMode)
{
    return std::array{"failed", "crashed", "hung"};
}

// A trial endpoint that could not be opened, or whose provider crashed or hung the prober at any point.
struct FailedTrial {
    FailureMode mode = FailureMode::failed;
    std::uint8_t nic = 0;
    std::string detail;      // one line: "fi_domain: No data available", "Segmentation fault"
    std::uint32_t error = 0; // libfabric's error code, if a call failed

    void fields(auto& visit)
    {
        visit("ending", mode);
        visit("lane", nic);
        visit("detail", detail);
        visit("error", error);
    }
};

struct Vote {
    NodeId node = {};
    std::optional<FailedTrial> trial = {};
    std::vector<FailedProbe> probes = {};
    std::vector<std::uint8_t> nic_of_rank = {}; // see planner::map_tasks_to_nics
    GpuPath gpu_path = GpuPath::no_gpu;         // the least of its NICs'

    bool is_yes() const { return !trial && probes.empty(); }
    bool is_bare_yes() const { return is_yes() && nic_of_rank.empty() && gpu_path == GpuPath::no_gpu; }

    void fields(auto& visit)
    {
        visit("node", node);
        visit("trial", trial);
        visit("probes", probes);
        visit("seats", nic_of_rank);
        visit("gpu_path", gpu_path);
    }
};

} // namespace moor::plan
