#include "runtime/remote_jobs.hpp"

#include "link/fault.hpp"
#include "plan/plan.hpp"
#include "plan/providers.hpp"

#include <netinet/in.h>

#include <cstring>

namespace moor::runtime {
namespace {

// How long to wait for the ack of a disconnect. Nothing confirms that last ack, so its sender may have exited
// with it unsent. A peer that answers signals gets longer, to repair the path.
constexpr Duration linger_time = std::chrono::seconds(5);

// Nodes that only other jobs have are numbered from here.
constexpr std::uint32_t first_remote_node = std::uint32_t{1} << 31;

plan::FabricAddress at_port(plan::FabricAddress address, std::uint16_t port)
{
    static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
    const in_port_t bytes = htons(port);
    std::memcpy(address.data() + offsetof(sockaddr_in, sin_port), &bytes, sizeof bytes);
    return address;
}

} // namespace

RemoteJobs::RemoteJobs(engine::Engine& engine, ProcessAddress own, const std::vector<std::uint64_t>& host_ids,
                       Duration link_timeout)
    : engine_(engine),
      own_(std::move(own)),
      link_timeout_(link_timeout),
      monitor_(engine.channel(), link_timeout)
{
    for (std::uint32_t node = 0; node < host_ids.size(); node++) {
        node_of_host_.emplace(host_ids[node], NodeId{node});
    }
}

void RemoteJobs::set_rail(plan::Rail rail, std::uint16_t probe_port, os::Environment fabric_settings,
                          SignalAddress signal_address)
{
    own_.signal_address = std::move(signal_address);
    own_.rail = std::move(rail);
    own_.probe_port = probe_port;
    own_.fabric_settings = std::move(fabric_settings);
}

PeerId RemoteJobs::add_process(const ProcessAddress& process)
{
    if (!engine_.jobs().find({process.job, 0})) {
        engine_.channel().add_job({process.job, process.token, process.job_size});
    }
    const PeerId peer = engine_.jobs().find({process.job, process.rank}).value();
    if (process.job != own_.job) {
        node_of_host_.try_emplace(process.host_id, NodeId(first_remote_node + node_of_host_.size()));
        RemoteProcess& remote =
            processes_.try_emplace(peer, RemoteProcess{process.host_id, process.node_name, {}}).first->second;
        remote.is_reproducible = process.is_reproducible;
        if (!process.rail.provider.empty()) {
            remote.address = process.rail.address;
            remote.probe_port = process.probe_port;
            remote.signal_address = process.signal_address;
        }
        engine_.channel().reconnect(peer);
        if (const auto path = path_to(peer)) {
            monitor_.test_path(*path);
        }
    }
    return peer;
}

plan::FabricAddress RemoteJobs::address_of(PeerId peer) const
{
    sockaddr_in6 own = {};
    if (own_.rail.address.size() == sizeof own) {
        std::memcpy(&own, own_.rail.address.data(), sizeof own);
    }
    const plan::FabricAddress& address = processes_.at(peer).address;
    return own.sin6_family == AF_INET6 ? plan::with_ipv6_scope(address, own.sin6_scope_id) : address;
}

std::string RemoteJobs::describe(PeerId peer) const
{
    return fmt::format("rank {} of another job on {}", engine_.jobs().name_of(peer).rank,
                       processes_.at(peer).node_name);
}

void RemoteJobs::add_segment(std::unique_ptr<link::shm::Endpoint> endpoint, std::vector<PeerId> peers)
{
    local_peers_.insert(peers.begin(), peers.end());
    engine_.waiter().add_remote_jobs(static_cast<int>(peers.size()), endpoint->cpus_in_use());
    engine_.channel().add_inter_job_segment(std::move(endpoint), std::move(peers));
}

void RemoteJobs::verify_paths(const std::function<void()>& exchange)
{
    const auto verification = verifications_.insert(verifications_.end(), Clock::now());
    exchange();
    verifications_.erase(verification);
}

std::optional<InterJobMonitor::Path> RemoteJobs::path_to(PeerId peer) const
{
    const RemoteProcess& remote = processes_.at(peer);
    if (remote.host_id == own_.host_id || remote.probe_port == 0 || own_.probe_port == 0) {
        return std::nullopt;
    }
    const auto [own, peers] =
        engine_.channel().repaired_addresses(peer).value_or(std::pair(own_.rail.address, address_of(peer)));
    if (!IpAddress::from_socket(own) || !IpAddress::from_socket(peers)) {
        return std::nullopt;
    }
    return InterJobMonitor::Path{peer, remote.host_id, at_port(peers, remote.probe_port), at_port(own, 0),
                                 plan::provider_of(own_.rail.provider).protocol == "TCP"};
}

void RemoteJobs::check_paths()
{
    if (const std::optional<PeerId> peer = monitor_.poll()) {
        const RemoteProcess& remote = processes_.at(*peer);
        const InterJobMonitor::Path path = path_to(*peer).value();
        const bool is_on_first_rail = path.source == at_port(own_.rail.address, 0);
        throw link::Fault(
            fmt::format("nothing has passed between {} and {} ({}) for {:.0f} s\n"
                        "  likely cause: a cable or a switch port at either end, a firewall, "
                        "or that node has failed\n"
                        "  try: `moorctl doctor` on {} and {} together",
                        is_on_first_rail ? own_.rail.interface : IpAddress::from_socket(path.source).host(),
                        describe(*peer), IpAddress::from_socket(path.target).host(),
                        seconds(monitor_.timeout()), own_.node_name, remote.node_name),
            peer);
    }
}

void RemoteJobs::suspect_path(PeerId peer, bool has_worked)
{
    if (const auto path = path_to(peer)) {
        monitor_.suspect_path(*path);
    }
    if (!has_worked && !verifications_.empty() && Clock::now() - verifications_.front() >= link_timeout_) {
        fail(
            "{} does not answer over {} with provider {}, after {:.0f} s\n"
            "  likely cause: the two jobs use networks that are not joined, or a firewall lies between them\n"
            "  try: the same MOOR_IFACE and MOOR_PORTS for both",
            describe(peer), own_.rail.interface, own_.rail.provider,
            seconds(Clock::now() - verifications_.front()));
    }
}

void RemoteJobs::hold_watch(const std::shared_ptr<JobWatch>& watch)
{
    held_watches_.push_back(watch);
    std::erase_if(watches_, [](const std::weak_ptr<JobWatch>& other) { return other.expired(); });
    watches_.push_back(watch);
}

void RemoteJobs::check_watches()
{
    for (const std::weak_ptr<JobWatch>& weak_watch : watches_) {
        if (const auto watch = weak_watch.lock()) {
            watch->check();
        }
    }
}

void RemoteJobs::close_watches()
{
    for (const std::weak_ptr<JobWatch>& weak_watch : std::exchange(watches_, {})) {
        if (const auto watch = weak_watch.lock()) {
            watch->close();
        }
    }
    held_watches_.clear();
}

void RemoteJobs::disconnect_peers(const std::vector<PeerId>& peers, channel::Disconnect kind)
{
    channel::Channel& channel = engine_.channel();
    for (const PeerId peer : peers) {
        channel.begin_disconnect(peer, kind);
    }
    for (const PeerId peer : peers) {
        engine_.wait_until([&] { return !channel.is_disconnecting(peer); });
    }
}

void RemoteJobs::disconnect(const comm::Group& group)
{
    std::vector<PeerId> peers(group.size());
    for (Rank rank = 0; rank < group.size(); rank++) {
        peers[rank] = group.peer(rank);
    }
    disconnect_peers(peers, channel::Disconnect::temporary);
}

void RemoteJobs::disconnect_all(channel::Disconnect kind)
{
    std::vector<PeerId> peers;
    peers.reserve(processes_.size());
    for (const auto& entry : processes_) {
        peers.push_back(entry.first);
    }
    disconnect_peers(peers, kind);
    const Instant deadline = Clock::now() + linger_time;
    const channel::Channel& channel = engine_.channel();
    engine_.wait_until([&] {
        return channel.are_disconnects_delivered() ||
               (Clock::now() >= deadline && !channel.is_hearing_peers());
    });
}

} // namespace moor::runtime
