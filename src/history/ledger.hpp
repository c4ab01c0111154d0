// Gathers records into steps, and ranks the cables, ports and nodes by the jobs that they hurt. It does no
// I/O. The result depends neither on the order of the lines nor on how often each appears.
#pragma once

#include "history/record.hpp"

#include <map>
#include <set>
#include <string_view>

namespace moor::history {

// In seconds since the epoch. It includes `since`, and excludes `until`.
struct Window {
    std::uint64_t since = 0;
    std::uint64_t until = UINT64_MAX;
};

// All the records of one step, as one. It has the time and nodes of the first, the kind and cause of the most
// harmful, the network of the last that names one, and the faults of all that hurt it.
struct Step : Record {
    std::set<EventKind> events = {};
};

// A cable, a port or a node.
struct Culprit {
    std::string node;
    std::string port;
    std::size_t jobs = 0;
    std::size_t steps = 0;
    std::size_t ended_steps = 0;
    std::uint64_t last_time = 0;
    std::string last_seen = {};
};

struct History {
    // Each has the one that hurt the most jobs first.
    std::vector<Culprit> cables;
    std::vector<Culprit> ports;
    std::vector<Culprit> nodes;
    std::vector<Culprit> suspects; // ports at either end of a failed path

    std::vector<Step> steps; // oldest first
    std::size_t jobs = 0;
    std::size_t skipped_lines = 0;
};

class Ledger {
public:
    explicit Ledger(Window window = {}) : window_(window) {}

    // Takes any line of a log.
    void add_line(std::string_view line);

    // Empties the ledger.
    History take_history();

private:
    Window window_;
    std::map<std::string, std::vector<Record>> records_; // by step
    std::size_t skipped_lines_ = 0;
};

} // namespace moor::history
