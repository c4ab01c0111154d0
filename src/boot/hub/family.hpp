// The first job's hub as the head of its family: it places broods, follows their lives, and keeps the
// published names. See boot/family_messages.hpp.
#pragma once

#include "boot/exit_messages.hpp"
#include "boot/family_messages.hpp"
#include "boot/hub/host_pool.hpp"
#include "boot/hub/roster.hpp"
#include "boot/hub/waits.hpp"

#include <map>
#include <set>

namespace moor::boot {

class Family {
public:
    struct Handlers {
        std::function<void(int status, const std::string& text)> failed;
        std::function<void(const TaskEnded&)> task_failed; // after its MPI_Finalize
    };

    Family(Loop& loop, Roster& roster, Handlers handlers);
    Family(const Family&) = delete;

    // Makes this a brood's hub, which decides nothing.
    void defer_to(std::function<void(const Post&)> elder) { elder_ = std::move(elder); }

    void receive(NodeId node, Post post);
    void answer(const Post& post);

    // All ranks of this hub's own job are blocked.
    void note(const Standstill& standstill);

    // Whether the ranks of this hub's own job have all finalized, so that they take no part in a hang.
    void set_finalized(bool has_finalized);

    // That node's agent has gone, and with it whatever it had started.
    void part_with(NodeId node);

private:
    // A spawn that waits for the slots of jobs that are about to end.
    struct Deferred {
        post::Spawn spawn;
        Loop::Registration deadline = {};
    };

    struct Brood {
        post::Spawn spawn;
        std::string title;
        HostPool::Layout layout = {};
        NodeId midwife = {}; // where its hub is
        std::optional<JobId> job = {};
        Thread child = 0;
        int last_letters = 0;
        bool is_established = false;
        std::size_t agents = 0;
        std::optional<post::Outcome> outcome = {};
        Loop::Registration deadline = {};
    };

    void hear(Thread thread, post::Spawn spawn);
    void hear(Thread thread, const post::HubOpened& opened);
    void hear(Thread thread, const post::Arrival& arrival);
    void hear(Thread thread, const post::Letter& letter);
    void hear(Thread thread, const post::AgentEnded& ended);
    void hear(Thread thread, const post::Outcome& outcome);
    void hear(Thread thread, const post::Hangup& hangup);
    void hear(Thread thread, post::Name name);
    void hear(Thread thread, const Standstill& standstill);
    void hear(Thread /*thread*/, const auto& /*only_for_agents*/) {}

    void list_hosts(const std::vector<HostSlots>& offered);
    void place(Thread thread, bool may_wait);
    void start(Thread thread, post::Spawn spawn, HostPool::Layout layout);
    void announce_broods();
    Brood* find(Thread thread);
    void review(Thread thread);
    void abandon(Thread thread, int status, const std::string& cause);
    void forget(Thread thread);

    Loop& loop_;
    Roster& roster_;
    Handlers handlers_;
    std::function<void(const Post&)> elder_;
    std::map<Thread, NodeId> origins_;
    std::optional<HostPool> hosts_; // from the first spawn on
    std::set<NodeId> gone_;
    std::map<Thread, Deferred> deferred_;
    std::map<Thread, Brood> broods_;
    std::map<Thread, Thread> parents_; // by the thread of a brood's rank 0
    std::map<std::string, std::string> names_;
    Standstills standstills_;
    bool has_finalized_ = false;
    SpawnedJobs announced_;
};

} // namespace moor::boot
