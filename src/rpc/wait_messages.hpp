// The messages in which ranks say what they are waiting for, for the hang report and for `moorctl status`.
#pragma once

#include "rpc/health_messages.hpp"

#include <map>

namespace moor::rpc {

// A receive or a send that a rank is waiting for, or an unexpected message that it holds.
struct PendingMessage {
    static constexpr Rank any_source = -1;

    bool is_send = false;
    Rank peer = any_source;       // in MPI_COMM_WORLD, or in the communicator if it is in another job
    bool is_in_other_job = false; // or, for a wildcard, may be
    std::optional<int> tag = {};  // none for MPI_ANY_TAG, and in a collective
    bool is_collective = false;
    std::string communicator = {};

    void fields(auto& visit) { visit.all(is_send, peer, is_in_other_job, tag, is_collective, communicator); }
};

enum class Activity : std::uint8_t {
    blocked,
    polling,
    running, // it has not waited in MPI since the query
    stopped,
    absent, // it has not called MPI_Init
    finalizing,
    finished,
    unknown, // its agent did not answer
};

constexpr auto names_of(Activity)
{
    return std::array{"blocked", "polling",    "running",  "stopped",
                      "absent",  "finalizing", "finished", "unknown"};
}

struct RankState {
    static constexpr Kind kind = Kind::rank_state;
    static constexpr std::size_t max_pending = 4;

    Rank rank = 0;
    Activity activity = Activity::unknown;
    std::string call = {};
    std::vector<PendingMessage> pending = {}; // the first few
    std::uint64_t pending_count = 0;
    std::optional<PendingMessage> unexpected = {}; // from the peer of the first pending operation
    Duration blocked_for = {};
    bool is_stalled = false; // blocked for at least MOOR_STALL_REPORT

    void fields(auto& visit)
    {
        visit.all(rank, activity, call, pending, pending_count, unexpected, blocked_for, is_stalled);
    }
};

// A rank sends this repeatedly while it is stalled. An agent forwards it once all of its ranks have sent it.
struct Stalled {
    static constexpr Kind kind = Kind::stalled;
    std::uint64_t packets = 0; // sent so far; a different count means a different stall

    void fields(auto& visit) { visit.all(packets); }
};

// Detects when all of a fixed number of senders have reported a stall.
class StallCounter {
public:
    explicit StallCounter(std::size_t senders) : senders_(senders) {}

    // When the last sender has reported, returns the sum of their packet counts and starts again.
    std::optional<Stalled> add(std::size_t sender, const Stalled& stalled)
    {
        packets_[sender] = stalled.packets;
        if (packets_.size() < senders_) {
            return std::nullopt;
        }
        Stalled sum;
        for (const auto& entry : std::exchange(packets_, {})) {
            sum.packets += entry.second;
        }
        return sum;
    }

private:
    std::size_t senders_;
    std::map<std::size_t, std::uint64_t> packets_;
};

// All ranks of one job are stalled.
struct Hang {
    std::uint64_t packets = 0;
    Duration blocked_for = {};
    bool needs_other_jobs = false; // those may still be working, so this alone is no hang
    std::string details = {};      // the report's lines on who waits for whom

    void fields(auto& visit) { visit.all(packets, blocked_for, needs_other_jobs, details); }
};

struct NodeState {
    static constexpr Kind kind = Kind::node_state;
    std::string name;
    std::vector<RankState> ranks = {};
    std::vector<NicReport> nic_reports = {};

    void fields(auto& visit) { visit.all(name, ranks, nic_reports); }
};

struct JobStatus {
    static constexpr Kind kind = Kind::job_status;
    std::uint64_t serial = 0;  // a random id for the run
    std::string provider = {}; // empty, as is `network`, if the job uses no network
    std::string network = {};
    std::vector<NodeState> nodes = {};
    std::vector<std::string> health_events = {};

    void fields(auto& visit) { visit.all(serial, provider, network, nodes, health_events); }
};

} // namespace moor::rpc
