// A node's side of the fence in MPI_Finalize. The agent enters the hub's fence when all of its ranks have. A
// rank that has finalized its last session is idle, and may exit without the fence. See
// rpc/exit_messages.hpp.
//
//     event                  the rank's state          the hub is told
//     idle                   active -> idle            if no active rank is left
//     enter_fence            active, idle -> leaving   if all ranks have entered
//     rejoin                 idle, leaving -> active   if the rank was leaving, or the whole node idle
//     the process exits      idle -> left              always; it also counts as enter_fence
//     hub's fence_complete   leaving -> left
#pragma once

#include "agent/local_ranks.hpp"
#include "rpc/exit_messages.hpp"
#include "rpc/hub_connection.hpp"

#include <deque>

namespace moor::agent {

class FinalizeFence {
public:
    FinalizeFence(rpc::HubConnection& hub, LocalRanks& ranks, int run) : hub_(hub), ranks_(ranks), run_(run)
    {
    }
    FinalizeFence(const FinalizeFence&) = delete;

    // Both ignore messages of other kinds.
    void on_hub_message(const rpc::Frame& frame);
    void on_rank_message(LocalRank& local, const rpc::Frame& frame);

    // An idle rank that exits counts as having entered the fence.
    void on_process_exit(LocalRank& local);

    // Tells a rank that has just joined which of the job's ranks have exited already.
    void send_exited_ranks(LocalRank& local) const;

private:
    void go_idle(LocalRank& local);
    void enter(LocalRank& local);
    void rejoin(LocalRank& local);
    void confirm(LocalRank& local, rpc::Kind kind, bool needs_hub);
    void complete();
    void on_ranks_exited(const rpc::RanksExited& exited);

    rpc::HubConnection& hub_;
    LocalRanks& ranks_;
    int run_;
    std::size_t entered_ = 0;
    std::size_t idle_ = 0;
    bool is_idle_at_hub_ = false;
    std::deque<LocalRank*> awaiting_hub_; // the hub confirms idle and rejoin in order
    rpc::RanksExited exited_;
};

} // namespace moor::agent
