// The hub: the one place that sees a whole step. It begins each run, holds the closing fence, and decides
// when the job has failed. It is the only one to print, so that every message appears once.
#pragma once

#include "hub/cancellation.hpp"
#include "hub/spawn_manager.hpp"
#include "hub/wireup.hpp"

#include <set>

namespace moor::hub {

class Hub {
public:
    // How the hub ended the job.
    struct Ending {
        int status = 1;
        bool status_is_known = true; // if not, the launcher may know better
        bool reached_all = true;     // if not, the launcher must end the ranks that have no agent
    };

    Hub(os::EventLoop& loop, const rpc::HubContact& invitation);
    Hub(const Hub&) = delete;

    void listen(os::Descriptor socket) { agents_.listen(std::move(socket)); }

    // One turn of the loop. Whatever goes wrong in it ends the job.
    void serve();

    void signal_tasks(int number) { agents_.broadcast(rpc::Signal{number}); }
    void end(int status, const std::string& text, bool status_is_known = true);

    // The same for a death or a loss, which may turn out to be part of the whole job's cancellation.
    void end_unless_cancelled(Cancellation::Failure failure);
    Cancellation& cancellation() { return cancellation_; }

    // The action runs before any agent hears of the end.
    void on_ending(std::function<void(const Ending&)> action) { on_ending_ = std::move(action); }

    // From now on the reason for the end goes there, and is not printed.
    void capture_end_message(std::string& text) { end_message_ = &text; }

    SpawnManager& spawn_manager() { return spawn_manager_; }
    bool has_agents() const { return agents_.has_agents(); }
    bool has_several_ranks() const { return agents_.is_complete() && agents_.placement().size() > 1; }
    bool have_all_agents_joined() const { return agents_.is_complete(); }
    const std::optional<Ending>& ending() const { return ending_; }

    // The first task to end with a status other than 0.
    const std::optional<rpc::TaskEnded>& first_failure() const { return first_failure_; }

private:
    using Node = AgentTable::Node;

    void greet(Node& node);
    void receive(Node& node, const rpc::Frame& frame);
    void part_with(Node& node);
    void note_leaver(const Node& node);
    void note_exited(const std::vector<Rank>& ranks);
    void note_awaited(Rank rank);

    void wake(const Node& node, const rpc::RequestRun& wake);
    void begin_if_ready();
    void note_late(const std::vector<Rank>& ranks);

    void note_vanished(Rank rank);
    void note_task_end(const rpc::TaskEnded& task);
    void end_for(const rpc::TaskEnded& task, std::string_view circumstance);
    void end_for_spawned_job(int status, const std::string& text);
    void end_if_anyone_is_gone();

    os::EventLoop& loop_;
    AgentTable agents_;
    SpawnManager spawn_manager_;
    Cancellation cancellation_{loop_, [this](const Cancellation::Failure& failure) {
                                   end(failure.status, failure.text, failure.status_is_known);
                               }};
    std::string* end_message_ = nullptr;
    bool regrouped_ = false;

    int run_ = 0;
    rpc::RequestRun wanted_;
    Instant wanted_at_;
    std::optional<Wireup> wireup_;
    std::set<const Node*> leavers_; // of the current run
    std::set<const Node*> idlers_;  // whose ranks may all exit at any moment
    rpc::RanksExited exited_;       // that the agents have yet to hear of
    os::EventLoop::Registration exited_news_;
    os::EventLoop::Registration meeting_deadline_;

    std::vector<Rank> late_;
    os::EventLoop::Registration late_report_;

    std::set<const Node*> finished_;
    const Node* lost_ = nullptr;
    std::optional<Rank> vanished_;
    os::EventLoop::Registration status_deadline_;
    std::optional<rpc::TaskEnded> quitter_; // the ended task that joined the fewest runs
    std::optional<rpc::TaskEnded> first_failure_;
    std::optional<Ending> ending_;
    std::function<void(const Ending&)> on_ending_ = [](const Ending&) {};
};

} // namespace moor::hub
