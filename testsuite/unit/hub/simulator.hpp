// Stands in for the hub's ActionExecutor in unit tests. It records the machines' actions, and runs their
// timers in simulated time.
#pragma once

#include "hub/actions.hpp"
#include "hub/job_layout.hpp"

#include <functional>
#include <map>
#include <optional>

namespace moor::hub::test {

// Nodes n1, n2 and so on, with consecutive ranks on each.
JobLayout layout_of(int nodes, int ranks_per_node = 2);

rpc::Frame frame_of(const rpc::Packet& packet);

class Simulator {
public:
    struct Message {
        Duration time;
        std::optional<NodeId> node; // none for a broadcast
        rpc::Frame frame;
    };

    struct Line {
        Duration time;
        std::string text;
    };

    // Carries out the pending actions, and lets that much time pass. Time stops once the job has been ended.
    void run_for(Duration time);
    void flush() { run_for({}); }

    void after(Duration delay, std::function<void()> event);
    Instant now() const { return Instant(elapsed); }

    std::vector<Message> sent(rpc::Kind kind) const;

    template <class Body>
    std::vector<Body> sent() const
    {
        std::vector<Body> bodies;
        for (const Message& message : sent(Body::kind)) {
            bodies.push_back(message.frame.as<Body>());
        }
        return bodies;
    }

    Actions actions;
    std::function<void(const Timer&)> on_timer;
    std::function<void(const Message&)> on_message = [](const Message&) {};

    Duration elapsed = {};
    std::vector<Message> messages;
    std::vector<Line> reports;
    std::vector<history::Event> logged;
    std::optional<Line> end;
    std::map<NodeId, Duration> ack_timeouts;
    std::vector<NodeId> disconnected;
    std::vector<rpc::Hang> hangs;
    std::vector<action::ReplyWithStatus> statuses;

private:
    using Key = std::pair<Duration, std::uint64_t>; // events of the same time keep their order

    void perform(const Action& next);
    void cancel(const Timer& timer);

    std::map<Key, std::function<void()>> events_;
    std::map<Timer, Key> timers_;
    std::uint64_t next_event_ = 0;
};

// "cable n2 ib0, port n3 ib0?", in which the second is only a suspect.
std::string faults_of(const history::Event& event);

inline bool is_between(Duration time, Duration earliest, Duration latest)
{
    return earliest <= time && time <= latest;
}

} // namespace moor::hub::test
