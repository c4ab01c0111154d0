// The hub: the one place that sees a whole step. It begins each run, holds the closing fence, and decides
// when the job has failed. It is the only one to print, so that every message appears once.
#pragma once

#include "boot/hub/cancellation.hpp"
#include "boot/hub/family.hpp"
#include "boot/hub/selection.hpp"

#include <set>

namespace moor::boot {

class Hub {
public:
    // How the hub ended the job.
    struct Ending {
        int status = 1;
        bool status_is_known = true; // if not, the launcher may know better
        bool reached_all = true;     // if not, the launcher must end the ranks that have no agent
    };

    Hub(Loop& loop, const Invitation& invitation);
    Hub(const Hub&) = delete;

    void listen(Descriptor socket) { roster_.listen(std::move(socket)); }

    // One turn of the loop. Whatever goes wrong in it ends the job.
    void serve();

    void signal_tasks(int number) { roster_.broadcast(Signal{number}); }
    void end(int status, const std::string& text, bool status_is_known = true);

    // The same for a death or a loss, which may turn out to be part of the whole job's cancellation.
    void end_unless_cancelled(Cancellation::Failure failure);
    Cancellation& cancellation() { return cancellation_; }

    // The action runs before any agent hears of the end.
    void on_ending(std::function<void(const Ending&)> action) { on_ending_ = std::move(action); }

    // From now on the reason for the end goes there, and is not printed.
    void keep_last_words(std::string& text) { last_words_ = &text; }

    Family& family() { return family_; }
    bool has_agents() const { return roster_.has_agents(); }
    bool has_several_ranks() const { return roster_.is_complete() && roster_.placement().size() > 1; }
    bool has_met_all_agents() const { return roster_.is_complete(); }
    const std::optional<Ending>& ending() const { return ending_; }

    // The first task to end with a status other than 0.
    const std::optional<TaskEnded>& first_failure() const { return first_failure_; }

private:
    using Node = Roster::Node;

    void greet(Node& node);
    void receive(Node& node, const Frame& frame);
    void part_with(Node& node);
    void note_leaver(const Node& node);
    void note_exited(const std::vector<Rank>& ranks);
    void note_awaited(Rank rank);

    void wake(const Node& node, const Wake& wake);
    void begin_if_ready();
    void note_late(const std::vector<Rank>& ranks);

    void note_vanished(Rank rank);
    void note_task_end(const TaskEnded& task);
    void end_for(const TaskEnded& task, std::string_view circumstance);
    void end_for_spawned_job(int status, const std::string& text);
    void end_if_anyone_is_gone();

    Loop& loop_;
    Roster roster_;
    Family family_;
    Cancellation cancellation_{loop_, [this](const Cancellation::Failure& failure) {
                                   end(failure.status, failure.text, failure.status_is_known);
                               }};
    std::string* last_words_ = nullptr;
    bool regrouped_ = false;

    int run_ = 0;
    Wake wanted_;
    Instant wanted_at_;
    std::optional<Selection> selection_;
    std::set<const Node*> leavers_; // of the current run
    std::set<const Node*> idlers_;  // whose ranks may all exit at any moment
    Exited exited_;                 // that the agents have yet to hear of
    Loop::Registration exited_news_;
    Loop::Registration meeting_deadline_;

    std::vector<Rank> late_;
    Loop::Registration late_report_;

    std::set<const Node*> finished_;
    const Node* lost_ = nullptr;
    std::optional<Rank> vanished_;
    Loop::Registration status_deadline_;
    std::optional<TaskEnded> quitter_; // the ended task that joined the fewest runs
    std::optional<TaskEnded> first_failure_;
    std::optional<Ending> ending_;
    std::function<void(const Ending&)> on_ending_ = [](const Ending&) {};
};

} // namespace moor::boot
