// channel::Routes for a real job. It opens libfabric links where the plan says, carries signals, and talks to
// the hub through the agent.
#pragma once

#include "channel/routes.hpp"
#include "client/agent_client.hpp"
#include "link/ofi/domain_cache.hpp"
#include "link/ofi/peer_handles.hpp"
#include "runtime/own_rails.hpp"
#include "runtime/signal_sockets.hpp"

#include <functional>
#include <thread>

namespace moor::runtime {

class JobRoutes final : public channel::Routes {
public:
    struct Process {
        Rank job_size;               // peers from this id on are in other jobs
        link::ofi::AddressBook book; // its addresses are those of the first rail
        std::function<SignalAddress(PeerId)> foreign_signal_address;
        std::function<void(const std::string&)> abort;
    };

    // Call it straight after AgentClient::publish_address.
    JobRoutes(client::AgentClient& agent, link::ofi::DomainCache& domains, Process process);

    // For a temporary job that has only chosen the network, before it ends.
    void forget_agent() { agent_ = nullptr; }

    const SignalAddress& signal_address() const { return signal_address_; }

    bool update() override;
    std::span<const channel::RailInfo> rails() const override { return own_.infos(); }
    channel::Route first_route(PeerId peer) const override;
    Bytes max_packet() const override;
    std::unique_ptr<link::Link> open(std::size_t rail) override;
    void close(std::size_t rail, std::unique_ptr<link::Link> link, bool will_reopen) override;
    std::uint64_t port_bytes(std::size_t rail) const override;
    void send_signal(PeerId to, Way way, const Encoded& signal) override;
    std::optional<Encoded> receive_signal() override;
    void report(const channel::PathEvent& event) override;
    std::string describe(PeerId peer) const override { return process_.book.describe(peer); }
    Duration link_timeout() const override { return link_timeout_; }

private:
    struct PortReading {
        std::uint64_t bytes = 0;
        Instant fresh_until = {};
    };

    bool is_foreign(PeerId peer) const { return Rank(peer) >= process_.job_size; }
    plan::Rail next_link_on(std::size_t rail) const;
    std::uint16_t port_of(Rank rank) const;
    plan::FabricAddress first_address_of(PeerId peer, std::size_t rail) const;
    SignalAddress signal_address_of(Rank rank) const;
    SignalAddress own_signal_address() const;
    std::jthread start_deadline(const char* action) const;
    void report_without_hub(const channel::PathEvent& event) const;

    client::AgentClient* agent_;
    link::ofi::DomainCache& domains_;
    Process process_;
    Rank rank_;
    std::shared_ptr<const os::Mapping> plan_image_;
    plan::Plan plan_;
    plan::Routing advice_; // that `own_` has taken
    plan::Routing latest_advice_;
    OwnRails own_;
    SignalAddress signal_address_;
    SignalSockets sockets_;
    Duration link_timeout_;
    std::array<bool, 4> has_reported_ = {};                   // by outcome, if there is no hub
    std::array<std::optional<plan::Rail>, max_rails> opened_; // the latest link of each rail
    mutable std::array<PortReading, max_rails> readings_ = {};
};

} // namespace moor::runtime
