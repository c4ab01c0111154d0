// What the hub tells the system log about a step that the network has hurt, as plain data.
#pragma once

#include "slurm/step_identity.hpp"

#include <array>
#include <cstdint>

namespace moor::history {

// From the least harm to the most. The names, like those of `Part`, are a stored format.
enum class EventKind : std::uint8_t {
    lost_standby, // a port failed that the job was not using
    reconnected,
    fell_back,
    changed_rails,
    returned_errors,
    ended,
};

constexpr auto names_of(EventKind)
{
    return std::array{"lost standby",  "reconnected",     "fell back",
                      "changed rails", "returned errors", "ended"};
}

// How closely the evidence places a fault. A cable's fault is also its port's, and a port's is its node's.
// Moor sees no switch, so a cable includes the switch's port, and is named by the port on the node.
enum class Part : std::uint8_t { cable, port, node };

constexpr auto names_of(Part)
{
    return std::array{"cable", "port", "node"};
}

struct Fault {
    Part part = Part::port;
    std::string node;
    std::string port;       // empty for Part::node
    std::string seen;       // "has no carrier"
    bool is_certain = true; // if not, it is only one end of a path that failed

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads what the compiler generates
    friend auto operator<=>(const Fault&, const Fault&) = default;
};

// What is seen of a node that answers on no network.
constexpr const char* vanished = "has vanished";

struct Event {
    EventKind kind = {};
    std::string cause; // one line
    std::vector<Fault> faults = {};

    // Where the traffic went instead, if it went anywhere.
    std::string provider = {};
    std::string network = {};

    friend bool operator==(const Event&, const Event&) = default;
};

struct Record {
    std::string id;         // random, and the same in all records of one hub
    std::uint64_t time = 0; // seconds since the epoch
    std::uint32_t uid = 0;
    slurm::StepIdentity step = {};
    std::string nodes = {}; // a host list, which ends in "..." if it was cut short
    std::uint32_t node_count = 0;
    Event event = {};
    std::uint32_t omitted_faults = 0; // for which the line had no room

    friend bool operator==(const Record&, const Record&) = default;
};

} // namespace moor::history
