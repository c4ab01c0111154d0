// The agent's line to the hub. It tries all of the hub's addresses at once, and resolves no name.
// Whoever answers at one of them hears nothing of the job until it has proved itself in the handshake.
#pragma once

#include "rpc/async_connection.hpp"
#include "rpc/messages.hpp"

#include <list>

namespace moor::rpc {

class HubConnection {
public:
    struct Handlers {
        std::function<void(const Frame&)> received;
        std::function<void(const std::string& what_happened)> failed; // once: unreachable, or lost
    };

    HubConnection(os::EventLoop& loop, const AgentConfig& brief, Handlers handlers);
    HubConnection(const HubConnection&) = delete;

    // What is sent before the hub has answered waits until it has.
    void send(const Packet& packet);

    // The hub is lost if its node acknowledges nothing for that long. Zero restores TCP's own patience.
    void set_ack_timeout(Duration limit);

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
        os::Descriptor socket = {}; // while it connects
        os::EventLoop::Registration watch = {};
        std::unique_ptr<AsyncConnection> line = {}; // from then on
    };

    void dial(const IpAddress& address);
    void say_hello(Route& route, os::Descriptor socket);
    void hear_answer(Route& route, const Frame& frame);
    void reject(Route& route, std::string outcome);
    void give_up_if_hopeless();
    void give_up();
    void fail(const std::string& what_happened);

    os::EventLoop& loop_;
    const AgentConfig& brief_;
    Handlers handlers_;
    std::list<Route> routes_;
    std::unique_ptr<AsyncConnection> line_;
    std::vector<Packet> held_;
    std::function<void()> after_dialling_ = [] {};
    enum class State { dialling, admitted, failed } state_ = State::dialling;
    os::EventLoop::Registration deadline_;
};

} // namespace moor::rpc
