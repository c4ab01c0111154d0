// What the agents find when they try a network.
#pragma once

#include "base/ids.hpp"

#include <array>
#include <chrono>
#include <optional>
#include <string>
#include <vector>

namespace moor::plan {

// From a lane of one node to a lane of another. The answer comes back the same way.
struct Path {
    NodeId from = {};
    std::uint8_t from_lane = 0;
    NodeId to = {};
    std::uint8_t to_lane = 0;

    friend bool operator==(const Path&, const Path&) = default;

    void fields(auto& visit)
    {
        visit("from", from);
        visit("from_lane", from_lane);
        visit("to", to);
        visit("to_lane", to_lane);
    }
};

enum class Symptom : std::uint8_t {
    timed_out,   // not even the small message was answered
    refused,     // the connection was rejected
    unreachable, // there is no route
    large_lost,  // the small message was answered and the full-size one was not
    stranger,    // someone answered who is not that node of this job
    error,       // the provider reported something else; see `detail`
    misrouted,   // the kernel would send by an interface that is ruled out; `detail` names it
};

constexpr auto names_of(Symptom)
{
    return std::array{"timed out", "refused", "unreachable", "large lost", "stranger", "error", "misrouted"};
}

// What the kernel's neighbour table says of the far address after the probe.
enum class Neighbour : std::uint8_t { unknown, answers, silent };

constexpr auto names_of(Neighbour)
{
    return std::array{"unknown", "answers", "silent"};
}

struct FailedProbe {
    Path path;
    Symptom symptom = Symptom::timed_out;
    Neighbour neighbour = Neighbour::unknown;
    std::chrono::milliseconds waited = {};
    std::string detail = {};

    void fields(auto& visit)
    {
        visit("path", path);
        visit("symptom", symptom);
        visit("neighbour", neighbour);
        visit("waited_ms", waited);
        visit("detail", detail);
    }
};

enum class Ending : std::uint8_t { failed, crashed, hung };

constexpr auto names_of(Ending)
{
    return std::array{"failed", "crashed", "hung"};
}

// A trial endpoint that could not be opened, or that took its process with it at any point.
struct FailedTrial {
    Ending ending = Ending::failed;
    std::uint8_t lane = 0;
    std::string detail;      // one line: "fi_domain: No data available", "Segmentation fault"
    std::uint32_t error = 0; // libfabric's, if a call failed

    void fields(auto& visit)
    {
        visit("ending", ending);
        visit("lane", lane);
        visit("detail", detail);
        visit("error", error);
    }
};

struct Vote {
    NodeId node = {};
    std::optional<FailedTrial> trial = {};
    std::vector<FailedProbe> probes = {};
    std::vector<std::uint8_t> seats = {}; // see `seat`

    bool is_yes() const { return !trial && probes.empty(); }

    void fields(auto& visit)
    {
        visit("node", node);
        visit("trial", trial);
        visit("probes", probes);
        visit("seats", seats);
    }
};

} // namespace moor::plan
