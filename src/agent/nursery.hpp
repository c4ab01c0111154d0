// The agent's part in a family: it passes ranks' posts to the hub and back, and starts the hubs and the
// agents of broods. Those are its own children, so they stay in the job's cgroup. See
// boot/family_messages.hpp.
#pragma once

#include "agent/children.hpp"
#include "agent/slots.hpp"
#include "agent/uplink.hpp"
#include "boot/family_messages.hpp"

#include <set>

namespace moor::agent {

class Nursery {
public:
    Nursery(boot::Loop& loop, Children& children, const boot::AgentBrief& brief, Uplink& hub,
            const Slots& slots);
    Nursery(const Nursery&) = delete;

    // Takes over a visitor whose first words were this post.
    void take_caller(std::unique_ptr<boot::Line> line, const boot::Post& post);

    // It is given all that the hub says.
    void hear_hub(const boot::Frame& frame);

private:
    // A rank, or the hub of a brood, which speaks for many.
    struct Caller {
        std::unique_ptr<boot::Line> line;
        std::set<boot::Thread> threads = {};
        boot::Thread brood = 0;
        bool has_reported = false; // the brood's outcome
    };
    using Callers = std::list<Caller>;

    struct BroodAgent {
        boot::Process process;
        boot::Loop::Registration watch;
        Descriptor trouble; // for an envoy, which stands for the agents on other hosts
    };

    boot::Line::Handlers handlers_for(Callers::iterator caller);
    void pass_up(Caller& caller, boot::Post post);
    void part_with(Callers::iterator caller);

    void obey(const boot::Post& post);
    void open_hub(boot::Thread brood, const boot::post::OpenHub& order);
    void start_agent(boot::Thread brood, const boot::post::Start& order);
    pid_t send_envoy(const boot::EnvoyBrief& envoy, Descriptor& trouble) const;
    void dismiss(boot::Thread brood);

    boot::AgentBrief brief_for(boot::Thread brood, const boot::post::Start& order) const;
    boot::Environment environment_for(const boot::post::Start& order) const;
    void follow_plan(boot::Wishes& wishes, bool is_elsewhere) const;
    int stream(int number) const;

    boot::Loop& loop_;
    Children& children_;
    const boot::AgentBrief& brief_;
    Uplink& hub_;
    const Slots& slots_;
    NodeId node_ = {};
    plan::Encoded commit_; // the hub's message with the plan, if there is one
    Callers callers_;
    std::map<boot::Thread, Caller*> routes_;
    std::multimap<boot::Thread, BroodAgent> agents_;
};

// For a brood's agent, before it starts: takes on the limits and the CPUs of the family.
void enter_family(const boot::Lineage& lineage);

} // namespace moor::agent
