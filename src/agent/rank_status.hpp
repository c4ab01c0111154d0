// Collects the states of a node's ranks for hang reports and `moorctl status`. It also relays the messages
// that turn a network failure into MPI errors. See rpc/wait_messages.hpp.
#pragma once

#include "agent/local_ranks.hpp"
#include "rpc/hub_connection.hpp"
#include "rpc/status_server.hpp"
#include "rpc/wait_messages.hpp"

#include <set>

namespace moor::agent {

class RankStatusCollector {
public:
    using NicReporter = std::function<std::vector<rpc::NicReport>()>;

    RankStatusCollector(os::EventLoop& loop, rpc::HubConnection& hub, LocalRanks& ranks,
                        const rpc::AgentConfig& config, int run, NicReporter report_nics);
    RankStatusCollector(const RankStatusCollector&) = delete;

    // Both ignore messages of other kinds.
    void on_hub_message(const rpc::Frame& frame);
    void on_rank_message(const LocalRank& local, const rpc::Frame& frame);

private:
    bool is_in_run(const LocalRank& local) const;
    rpc::Activity guess_activity(const LocalRank& local) const; // for a rank that has not replied
    void begin_query();
    void finish_query();

    os::EventLoop& loop_;
    rpc::HubConnection& hub_;
    LocalRanks& ranks_;
    std::string node_name_;
    int run_;
    NicReporter report_nics_;
    std::optional<rpc::StatusServer> status_server_; // only on the first node of a Slurm job
    rpc::StallCounter stalls_;
    std::set<Rank> ranks_with_errors_return_;

    // Ranks that have not replied yet. They are not queried again, since a rank may compute for days.
    std::set<Rank> queried_;
    std::map<Rank, rpc::RankState> replies_;
    std::optional<os::EventLoop::Registration> deadline_; // set while a query is in progress
};

} // namespace moor::agent
