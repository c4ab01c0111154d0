#include "runtime/routes.hpp"

#include "client/fabric_environment.hpp"
#include "link/ofi/fabric_link.hpp"
#include "os/host.hpp"
#include "os/nic_traffic.hpp"
#include "os/thread.hpp"
#include "util/log.hpp"
#include "util/settings.hpp"

#include <condition_variable>

namespace moor::runtime {
namespace {

// A signal goes to this many NICs of the first rail, and to those of all other rails.
constexpr std::size_t signalled_nics = 2;
constexpr std::size_t max_signal_hosts = max_rails;

// Reading a NIC's counters may take a command to its firmware.
constexpr Duration port_reading_life = std::chrono::milliseconds(50);

std::string assigned_interface()
{
    const char* name = std::getenv("MOOR_RANK_IFACE");
    return name != nullptr ? name : "";
}

} // namespace

JobRoutes::JobRoutes(client::AgentClient& agent, link::ofi::DomainCache& domains, Process process)
    : agent_(&agent),
      domains_(domains),
      process_(std::move(process)),
      rank_(agent.identity().rank),
      plan_image_(agent.plan_image()),
      plan_(std::span(plan_image_->data(), plan_image_->size())),
      advice_(agent.first_advice()),
      latest_advice_(agent.latest_advice()),
      own_(plan_, rank_, advice_, assigned_interface()),
      signal_address_(own_signal_address()),
      sockets_(signal_address_),
      link_timeout_(std::chrono::seconds(settings::integer(settings::link_timeout)))
{
    opened_[0] = own_.nic(0).rail(own_.provider(0), signal_address_.port);
}

bool JobRoutes::update()
{
    if (agent_ != nullptr) {
        agent_->poll_while_running();
        latest_advice_ = agent_->latest_advice();
    }
    if (latest_advice_ == advice_) {
        return false;
    }
    advice_ = latest_advice_;
    own_.take_advice(advice_);
    return true;
}

channel::Route JobRoutes::first_route(PeerId peer) const
{
    return is_foreign(peer) ? channel::Route() : own_.first_route(Rank(peer));
}

Bytes JobRoutes::max_packet() const
{
    Bytes least = INT64_MAX;
    for (const auto& secondary : plan_.rails().secondary) {
        least = std::min<Bytes>(least, plan::provider_of(secondary.provider).packet_size);
    }
    return least;
}

// A TCP link keeps the rank's port, which a firewall may insist on. The ports of RDMA are the NIC's own.
plan::Rail JobRoutes::next_link_on(std::size_t rail) const
{
    const bool keeps_port =
        !opened_[rail] || plan::provider_of(own_.provider(rail)).quirks.has_resettable_sockets;
    return own_.nic(rail).rail(own_.provider(rail), keeps_port ? signal_address_.port : 0);
}

std::unique_ptr<link::Link> JobRoutes::open(std::size_t rail)
{
    opened_[rail] = next_link_on(rail);
    link::ofi::AddressBook book = process_.book;
    book.address_of = [this, rail](PeerId peer) { return first_address_of(peer, rail); };
    const client::HiddenFilters hidden; // libfabric 2's tcp reads FI_TCP_IFACE in every fi_getinfo
    const std::jthread deadline = start_deadline("opening");
    try {
        return std::make_unique<link::ofi::FabricLink>(domains_.open(*opened_[rail]), process_.job_size,
                                                       std::move(book));
    } catch (const Error&) {
        domains_.on_closed(*opened_[rail], /*may_keep=*/false);
        throw;
    }
}

void JobRoutes::close(std::size_t rail, std::unique_ptr<link::Link> link, bool will_reopen)
{
    const std::jthread deadline = start_deadline("closing");
    link.reset();
    try {
        domains_.on_closed(*opened_[rail],
                           will_reopen && next_link_on(rail).address == opened_[rail]->address);
    } catch (const Error& error) {
        process_.abort(fmt::format("cannot change rails: {}\n  try: a newer libfabric", error.what()));
    }
}

// Aborts the job unless the returned thread is stopped in time. A driver can hang over a peer that is silent,
// and the other ranks would take this one for stopped. The timeout is counted in ticks, to leave out time
// spent suspended.
std::jthread JobRoutes::start_deadline(const char* action) const
{
    auto timer = [this, action](const std::stop_token& stop) {
        constexpr std::chrono::seconds tick(1);
        const Duration timeout = 3 * std::max<Duration>(link_timeout_, 3 * tick);
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any stopped;
        for (Duration waited = {}; waited < timeout; waited += tick) {
            if (stopped.wait_for(lock, stop, tick, [&] { return stop.stop_requested(); })) {
                return;
            }
        }
        process_.abort(
            fmt::format("cannot change rails: {} an endpoint has hung for {:.0f} s\n"
                        "  likely cause: the provider or its driver waits for a peer that is cut off\n"
                        "  try: repair the port",
                        action, seconds(timeout)));
    };
    return os::start_thread("moor-failover", "times a change of rails", std::move(timer));
}

std::uint64_t JobRoutes::port_bytes(std::size_t rail) const
{
    PortReading& reading = readings_[rail];
    if (const Instant now = Clock::now(); now >= reading.fresh_until) {
        const os::NicTraffic traffic =
            os::read_nic_traffic(own_.nic(rail).interface, own_.nic(rail).rdma_port);
        reading = {traffic.sent + traffic.received, now + port_reading_life};
    }
    return reading.bytes;
}

// A rank uses the same port on all rails, and for its signals. It is read from the rank's first address,
// because the planned port may have been taken.
std::uint16_t JobRoutes::port_of(Rank rank) const
{
    if (!plan_.opaque()) {
        return port_in(agent_->address_of(rank));
    }
    const plan::Location location = plan_.placement().location_of(rank);
    return port_at(plan_.node(location.node).ports, location.local_rank);
}

plan::FabricAddress JobRoutes::first_address_of(PeerId peer, std::size_t rail) const
{
    if (rail == 0) {
        return process_.book.address_of(peer);
    }
    const plan::NicPort port = own_.first_endpoints(Rank(peer)).at(rail).value();
    return plan_.node(port.node)
        .nic(port.rail, port.nic)
        .address.socket(port_of(Rank(peer)), own_.nic(rail).index);
}

SignalAddress JobRoutes::signal_address_of(Rank rank) const
{
    const plan::Location location = plan_.placement().location_of(rank);
    const plan::NodePlan node = plan_.node(location.node);
    SignalAddress address = {{}, port_of(rank)};
    for (std::size_t nth = 0; nth < std::min(signalled_nics, node.nics.size()); nth++) {
        address.hosts.push_back(
            node.nics[(node.nic_of(location.local_rank) + nth) % node.nics.size()].address);
    }
    for (const plan::Nic& nic : node.secondary_nics) {
        address.hosts.push_back(nic.address);
    }
    std::erase(address.hosts, IpAddress());
    return address;
}

// Other jobs have no relay, so they need some address even if no rail has one.
SignalAddress JobRoutes::own_signal_address() const
{
    SignalAddress address = signal_address_of(rank_);
    if (address.hosts.empty()) {
        address.hosts = os::own_addresses();
        address.hosts.resize(std::min(address.hosts.size(), max_signal_hosts));
    }
    return address;
}

void JobRoutes::send_signal(PeerId to, Way way, const Encoded& signal)
{
    if (way != Way::relay) {
        SignalAddress address =
            is_foreign(to) ? process_.foreign_signal_address(to) : signal_address_of(Rank(to));
        if (way == Way::nearest_rail && !address.hosts.empty()) {
            address.hosts.resize(1);
        }
        sockets_.send(address, own_.nic(0).index, signal);
    } else if (!is_foreign(to)) {
        agent_->send_while_running(rpc::RelayedSignal{Rank(to), signal});
    }
}

std::optional<Encoded> JobRoutes::receive_signal()
{
    std::optional<Encoded> signal = sockets_.receive();
    return signal || agent_ == nullptr ? signal : agent_->take_relayed_signal();
}

void JobRoutes::report(const channel::PathEvent& event)
{
    const std::uint8_t rail = own_.plan_rail(event.fault.rail);
    const NodeId node = own_.location().node;
    rpc::PathEvent message = {.rank = rank_,
                              .port = {node, rail, event.nic},
                              .peer_port = {},
                              .peer = describe(event.peer),
                              .cause = static_cast<rpc::PathEvent::Cause>(event.fault.cause),
                              .outcome = static_cast<rpc::PathEvent::Outcome>(event.outcome),
                              .detail = event.fault.detail.substr(0, event.fault.detail.find('\n')),
                              .now_on = {node, own_.plan_rail(event.new_rail), rails()[event.new_rail].nic}};
    if (!is_foreign(event.peer)) {
        const std::optional<plan::NicPort> first = own_.first_endpoints(Rank(event.peer))[event.fault.rail];
        message.peer_port = {plan_.placement().location_of(Rank(event.peer)).node, rail,
                             event.peer_nic.value_or(first ? first->nic : 0)};
    }
    if (agent_ != nullptr) {
        agent_->send_while_running(message);
    } else if (!std::exchange(has_reported_.at(std::size_t(event.outcome)), true)) {
        report_without_hub(event);
    }
}

void JobRoutes::report_without_hub(const channel::PathEvent& event) const
{
    using enum channel::PathEvent::Outcome;
    const std::string detail = event.fault.detail.substr(0, event.fault.detail.find('\n'));
    if (event.outcome != stuck) {
        moor::report(fmt::format(
            "{} between {} and {}{}; {}",
            event.fault.cause == channel::PathFault::Cause::slow ? "traffic is slow" : "a connection failed",
            own_.nic(event.fault.rail).interface, describe(event.peer), detail.empty() ? "" : " (" + detail + ")",
            event.outcome == stayed ? "the job has no faster rail"
            : event.outcome == left ? "traffic continues on " + own_.nic(event.new_rail).interface
                                    : "traffic continues on new connections"));
    }
}

} // namespace moor::runtime
