// What ranks tell of their waits, for the report of a hang and for `moorctl status`.
#pragma once

#include "rpc/health_messages.hpp"

#include <map>

namespace moor::rpc {

// A message that a rank is waiting to receive or to have taken, or that it holds and has not asked for.
struct PendingMessage {
    static constexpr Rank any_source = -1;

    bool is_send = false;
    Rank peer = any_source;       // in MPI_COMM_WORLD; in the communicator if it is foreign
    bool is_in_other_job = false; // the peer belongs to another job, or may
    std::optional<int> tag = {};  // none for MPI_ANY_TAG, and in a collective
    bool is_collective = false;
    std::string communicator = {};

    void fields(auto& visit) { visit.all(is_send, peer, is_in_other_job, tag, is_collective, communicator); }
};

enum class Activity : std::uint8_t {
    blocked,
    polling,
    running, // it has not waited in MPI since it was asked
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
    std::optional<PendingMessage> unexpected = {}; // from the peer that it waits for first
    Duration blocked_for = {};
    bool is_stalled = false; // for MOOR_STALL_REPORT

    void fields(auto& visit)
    {
        visit.all(rank, activity, call, pending, pending_count, unexpected, blocked_for, is_stalled);
    }
};

// A rank repeats it while it is stalled. An agent passes it on when all its ranks have said it.
struct Stalled {
    static constexpr Kind kind = Kind::stalled;
    std::uint64_t packets = 0; // sent so far, which tells one stall from the next

    void fields(auto& visit) { visit.all(packets); }
};

// Tells when each of a number of parties has said that it is stalled.
class StallCounter {
public:
    explicit StallCounter(std::size_t parties) : parties_(parties) {}

    // If that was the last, it gives their sum and starts afresh.
    std::optional<Stalled> add(std::size_t party, const Stalled& word)
    {
        packets_[party] = word.packets;
        if (packets_.size() < parties_) {
            return std::nullopt;
        }
        Stalled sum;
        for (const auto& entry : std::exchange(packets_, {})) {
            sum.packets += entry.second;
        }
        return sum;
    }

private:
    std::size_t parties_;
    std::map<std::size_t, std::uint64_t> packets_;
};

// A census has found all ranks of a job stalled.
struct Hang {
    std::uint64_t packets = 0;
    Duration blocked_for = {};
    bool needs_other_jobs = false; // which may be at work, so that it is no hang by itself
    std::string details = {};      // further lines of a message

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
    std::uint64_t serial = 0;  // random, and the same for as long as the run lasts
    std::string provider = {}; // empty, like the next, if the job uses no network
    std::string network = {};
    std::vector<NodeState> nodes = {};
    std::vector<std::string> health_events = {};

    void fields(auto& visit) { visit.all(serial, provider, network, nodes, health_events); }
};

} // namespace moor::rpc
