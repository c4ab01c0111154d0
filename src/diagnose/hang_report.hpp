// The report of a hang: who waits for whom. These are pure functions of the nodes' states, which must hold
// each rank of the job once.
#pragma once

#include "rpc/wait_messages.hpp"

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace moor::diagnose {

// None unless every rank has been blocked for MOOR_STALL_REPORT, and none waits for a job to connect.
std::optional<rpc::Hang> find_hang(std::span<const rpc::NodeState> nodes);

// A line for each group of ranks that do the same, in the form of a message's further lines.
std::string describe_waits(std::span<const rpc::NodeState> nodes);

// Ranks of which each waits for the next, and the last for the first. Ranks that are all in the same
// collective are no cycle. Empty if there is none.
std::vector<Rank> find_cycle(std::span<const rpc::NodeState> nodes);

// The few ranks that do something other than the majority, in ascending order.
std::vector<Rank> find_outlier_ranks(std::span<const rpc::NodeState> nodes);

// A line for each of: the outliers, a cycle, a message that nearly matches, and a wait for a finalizing rank.
std::vector<std::string> find_hints(std::span<const rpc::NodeState> nodes);

// The whole message.
std::string describe_hang(const rpc::Hang& hang);

// Detects that all jobs of a job tree are blocked at once, perhaps on one another.
class JobTreeHangs {
public:
    struct Job {
        std::uint64_t key = 0;
        std::string name; // "the spawned program ./worker"
    };

    // A blocked job sends its Hang again and again. This returns the report, once, when all of `jobs` have
    // repeated theirs since the last of them moved. No message can then be in flight between them.
    std::optional<std::string> add(std::uint64_t key, rpc::Hang hang, std::span<const Job> jobs);

    // That job has moved or ended, which may have unblocked any of the others.
    void forget(std::uint64_t key);

private:
    struct Entry {
        rpc::Hang hang;
        bool is_confirmed = false;
    };

    std::map<std::uint64_t, Entry> entries_;
    bool has_reported_ = false;
};

} // namespace moor::diagnose
