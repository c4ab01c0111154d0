// An agent's connection to its hub, from dialling until it is lost. A proxy uses it to reach mpiexec.
#pragma once

#include "rpc/async_connection.hpp"
#include "rpc/dialer.hpp"
#include "rpc/messages.hpp"

#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace moor::rpc {

// How long an agent dials. It is shorter if the ranks can fall back on PMIx, and grows with the job, because
// a large job's agents overflow the hub's accept queue and TCP has to retry.
Duration dialling_timeout(std::uint32_t nodes, bool can_use_pmix);

class HubConnection {
public:
    struct Handlers {
        std::function<void(const Frame&)> received;
        std::function<void(const std::string& message)> failed; // called once: the hub is unreachable or lost
    };

    // `config` must outlive the connection. The constructor calls no handler.
    HubConnection(os::EventLoop& loop, const AgentConfig& config, Handlers handlers);
    HubConnection(const HubConnection&) = delete;

    // Packets are queued until the hub has admitted this agent, and dropped after a failure.
    void send(const Packet& packet);

    // The hub counts as lost if its node acknowledges nothing for that long. Zero restores TCP's default.
    void set_ack_timeout(Duration timeout);

    // Dialling lasts a few seconds at most.
    bool is_dialling() const { return dialer_.has_value(); }

    // Whether a route has connected, and the hub has yet to admit this agent.
    bool is_handshaking() const { return dialer_ && dialer_->has_connected(); }

    // Runs the action when dialling is over. A brief wait ends at once for a hub behind a firewall, and after
    // a second for one that is slow. A second call replaces a waiting action.
    void after_dialling(std::function<void()> action, bool is_brief);

    // Whether everything has been sent, or never will be.
    bool is_drained() const;

private:
    void dial_next_after(Duration delay, bool is_patient);
    void watch_dialer();
    void poll_dialer();
    void stop_waiting();
    void on_admitted(Connection connection);
    void on_unreachable();
    void on_failure(const std::string& message);
    void stop_dialling();

    os::EventLoop& loop_;
    const AgentConfig& config_;
    Handlers handlers_;

    // While dialling. The watches are declared after the dialer, so that they end before its sockets close.
    std::optional<Dialer> dialer_;
    std::vector<os::EventLoop::Registration> watches_;
    os::EventLoop::Registration deadline_;
    os::EventLoop::Registration next_address_timer_;
    std::vector<Packet> queued_;
    std::function<void()> after_dialling_;
    os::EventLoop::Registration wait_timer_;

    std::unique_ptr<AsyncConnection> connection_; // from admission until a failure
};

} // namespace moor::rpc
