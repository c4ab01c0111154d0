// The agent's line to the hub. It tries all of the hub's addresses at once, and resolves no name.
// Whoever answers at one of them hears nothing of the job until it has proved itself in the handshake.
#pragma once

#include "boot/line.hpp"
#include "boot/messages.hpp"

#include <list>

namespace moor::agent {

class Uplink {
public:
    struct Handlers {
        std::function<void(const boot::Frame&)> received;
        std::function<void(const std::string& what_happened)> failed; // once: unreachable, or lost
    };

    Uplink(boot::Loop& loop, const boot::AgentBrief& brief, Handlers handlers);
    Uplink(const Uplink&) = delete;

    // What is sent before the hub has answered waits until it has.
    void send(const boot::Packet& packet);

    // The hub is lost if its node acknowledges nothing for that long. Zero restores TCP's own patience.
    void limit_silence(Duration limit);

    // That lasts for a few seconds at most.
    bool is_dialling() const { return state_ == State::dialling; }

    // Runs the action once the dialling is over, however it has ended. There is room for one.
    void after_dialling(std::function<void()> action);

    // Whether everything has been sent, or never will be.
    bool is_drained() const;

private:
    struct Route {
        std::string name;
        std::string outcome = "no answer";
        Descriptor socket = {}; // while it connects
        boot::Loop::Registration watch = {};
        std::unique_ptr<boot::Line> line = {}; // from then on
    };

    void dial(const plan::IpAddress& address);
    void say_hello(Route& route, Descriptor socket);
    void hear_answer(Route& route, const boot::Frame& frame);
    void reject(Route& route, std::string outcome);
    void give_up_if_hopeless();
    void give_up();
    void fail(const std::string& what_happened);

    boot::Loop& loop_;
    const boot::AgentBrief& brief_;
    Handlers handlers_;
    std::list<Route> routes_;
    std::unique_ptr<boot::Line> line_;
    std::vector<boot::Packet> held_;
    std::function<void()> after_dialling_ = [] {};
    enum class State { dialling, admitted, failed } state_ = State::dialling;
    boot::Loop::Registration deadline_;
};

} // namespace moor::agent
