// Makes sense of who waits for whom. These are pure functions of a census, whose nodes hold each rank once.
#pragma once

#include "rpc/wait_messages.hpp"

namespace moor::diagnose {

// None unless every rank has been blocked for MOOR_STALL_REPORT, and none waits for a job to connect.
std::optional<rpc::Hang> find_hang(std::span<const rpc::NodeState> nodes);

// A line for each group of ranks that do the same, in the form of a message's further lines.
std::string describe_waits(std::span<const rpc::NodeState> nodes);

// Ranks of which each waits for the next, and the last for the first. Ranks that are all in the same
// collective are no cycle. Empty if there is none.
std::vector<Rank> find_cycle(std::span<const rpc::NodeState> nodes);

// The few that do something else than most, in ascending order.
std::vector<Rank> find_outlier_ranks(std::span<const rpc::NodeState> nodes);

// Sentences on what stands out: those two, a message that nearly matches, a wait for a rank that has left.
std::vector<std::string> find_hints(std::span<const rpc::NodeState> nodes);

// The whole message.
std::string describe_hang(const rpc::Hang& standstill);

// Tells when a launched job and all that it has spawned are blocked at once, each perhaps on another.
class JobTreeHangs {
public:
    struct Job {
        std::uint64_t key = 0;
        std::string name; // "the spawned program ./worker"
    };

    // A job that is blocked repeats its word. This gives the report, once, when all of `jobs` have repeated
    // theirs since the last of them moved: no message can then be on its way.
    std::optional<std::string> note(std::uint64_t key, rpc::Hang word, std::span<const Job> jobs);

    // That job has moved or ended, and may have set any of the others going.
    void forget(std::uint64_t key);

private:
    struct Entry {
        rpc::Hang word;
        bool is_confirmed = false;
    };

    std::map<std::uint64_t, Entry> entries_;
    bool has_reported_ = false;
};

} // namespace moor::diagnose
