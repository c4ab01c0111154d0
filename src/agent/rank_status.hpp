// The agent's part in a census, and in turning a failed network into MPI errors: it speaks for its ranks.
#pragma once

#include "agent/local_ranks.hpp"
#include "rpc/hub_connection.hpp"
#include "rpc/status_server.hpp"
#include "rpc/wait_messages.hpp"

#include <set>

namespace moor::agent {

class RankStatusCollector {
public:
    using Inspection = std::function<std::vector<rpc::NicReport>()>;

    RankStatusCollector(os::EventLoop& loop, rpc::HubConnection& hub, LocalRanks& slots,
                        const rpc::AgentConfig& brief, int run, Inspection inspect);
    RankStatusCollector(const RankStatusCollector&) = delete;

    // Both pass over the messages that are not theirs.
    void hear_hub(const rpc::Frame& frame);
    void hear_rank(const LocalRank& slot, const rpc::Frame& frame);

private:
    bool is_member(const LocalRank& slot) const;
    rpc::Activity guess_activity(const LocalRank& slot) const;
    void begin_census();
    void finish_census();

    os::EventLoop& loop_;
    rpc::HubConnection& hub_;
    LocalRanks& slots_;
    std::string node_name_;
    int run_;
    Inspection inspect_;
    std::optional<rpc::StatusServer> desk_; // on the first node of a job in Slurm
    rpc::StallCounter stalls_;
    std::set<Rank> lenient_;

    std::set<Rank> asked_; // a rank that computes for days is asked only once
    std::map<Rank, rpc::RankState> answers_;
    std::optional<os::EventLoop::Registration> deadline_; // while a census is under way
};

} // namespace moor::agent
