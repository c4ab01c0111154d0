#include "runtime/remote_jobs.hpp"

#include "link/fault.hpp"
#include "plan/providers.hpp"
#include "rpc/messages.hpp"

#include <netinet/in.h>

namespace moor::runtime {
namespace {

// Only for the last acknowledgement, which nothing can confirm: its sender may have exited with it unsent.
constexpr Duration time_to_linger = std::chrono::seconds(5);

// Nodes that only other jobs have are numbered from here.
constexpr std::uint32_t first_foreign_node = std::uint32_t{1} << 31;

plan::FabricAddress at_port(plan::FabricAddress address, std::uint16_t port)
{
    static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
    const in_port_t bytes = htons(port);
    std::memcpy(address.data() + offsetof(sockaddr_in, sin_port), &bytes, sizeof bytes);
    return address;
}

} // namespace

void ProcessAddress::check() const
{
    if (rank < 0 || rank >= job_size) {
        fail("a process claims to be rank {} in a job of {}", rank, job_size);
    }
}

JobWatch::JobWatch(rpc::Connection connection, std::string other_end)
    : connection_(std::move(connection)), other_end_(std::move(other_end))
{
}

void JobWatch::close()
{
    if (connection_) {
        connection_->send(rpc::Kind::goodbye);
        connection_.reset();
    }
}

void JobWatch::check()
{
    if (connection_ && connection_->receive()) {
        connection_.reset();
    } else if (connection_ && connection_->is_closed()) {
        fail("{} has ended without MPI_Comm_disconnect or MPI_Finalize, so this job has been ended too\n"
             "  likely cause: that job has failed or was cancelled; see its output",
             other_end_);
    }
}

RemoteJobs::RemoteJobs(engine::Engine& engine, ProcessAddress own, const std::vector<std::uint64_t>& sites,
                       Duration link_timeout)
    : engine_(engine),
      own_(std::move(own)),
      link_timeout_(link_timeout),
      sentry_(engine.channel(), link_timeout)
{
    for (std::uint32_t node = 0; node < sites.size(); node++) {
        sites_.emplace(sites[node], NodeId{node});
    }
}

void RemoteJobs::set_rail(plan::Rail rail, std::uint16_t probe_port, os::Environment fabric_settings)
{
    own_.rail = std::move(rail);
    own_.probe_port = probe_port;
    own_.fabric_settings = std::move(fabric_settings);
}

PeerId RemoteJobs::learn(const ProcessAddress& card)
{
    if (!engine_.jobs().find({card.job, 0})) {
        engine_.channel().add_job({card.job, card.token, card.job_size});
    }
    const PeerId peer = engine_.jobs().find({card.job, card.rank}).value();
    if (card.job != own_.job) {
        sites_.try_emplace(card.host_id, NodeId(first_foreign_node + sites_.size()));
        Whereabouts& known =
            known_.try_emplace(peer, Whereabouts{card.host_id, card.node_name, {}}).first->second;
        known.is_reproducible = card.is_reproducible;
        if (!card.rail.provider.empty()) {
            known.address = card.rail.address;
            known.probe_port = card.probe_port;
        }
        engine_.channel().reconnect(peer);
        if (const auto path = path_to(peer)) {
            sentry_.greet(*path);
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
    const plan::FabricAddress& address = known_.at(peer).address;
    return own.sin6_family == AF_INET6 ? plan::with_ipv6_scope(address, own.sin6_scope_id) : address;
}

std::string RemoteJobs::describe(PeerId peer) const
{
    return fmt::format("rank {} of another job on {}", engine_.jobs().name_of(peer).rank,
                       known_.at(peer).node_name);
}

void RemoteJobs::share_memory(std::unique_ptr<link::shm::Endpoint> port, std::vector<PeerId> peers)
{
    neighbours_.insert(peers.begin(), peers.end());
    engine_.waiter().add_remote_jobs(static_cast<int>(peers.size()), port->cpus_in_use());
    engine_.channel().add_inter_job_segment(std::move(port), std::move(peers));
}

void RemoteJobs::prove(const std::function<void()>& exchange)
{
    const auto proof = proofs_.insert(proofs_.end(), Clock::now());
    exchange();
    proofs_.erase(proof);
}

std::optional<InterJobMonitor::Path> RemoteJobs::path_to(PeerId peer) const
{
    const Whereabouts& known = known_.at(peer);
    if (known.site == own_.host_id || known.probe_port == 0 || own_.probe_port == 0 ||
        !IpAddress::from_socket(known.address)) {
        return std::nullopt;
    }
    return InterJobMonitor::Path{peer, known.site, at_port(address_of(peer), known.probe_port),
                                 at_port(own_.rail.address, 0),
                                 plan::protocol_of(own_.rail.provider) == "TCP"};
}

void RemoteJobs::check_paths()
{
    if (const std::optional<PeerId> peer = sentry_.patrol()) {
        const Whereabouts& known = known_.at(*peer);
        throw link::Fault(fmt::format("nothing has passed between {} and {} ({}) for {:.0f} s\n"
                                      "  likely cause: a cable or a switch port at either end, a firewall, "
                                      "or that node has failed\n"
                                      "  try: `moorctl doctor` on {} and {} together",
                                      own_.rail.interface, describe(*peer),
                                      IpAddress::from_socket(known.address).host(),
                                      seconds(sentry_.patience()), own_.node_name, known.node_name),
                          peer);
    }
}

void RemoteJobs::doubt_path(PeerId peer, bool has_worked)
{
    if (const auto path = path_to(peer)) {
        sentry_.doubt(*path);
    }
    if (!has_worked && !proofs_.empty() && Clock::now() - proofs_.front() >= link_timeout_) {
        fail(
            "{} does not answer over {} with provider {}, after {:.0f} s\n"
            "  likely cause: the two jobs use networks that are not joined, or a firewall lies between them\n"
            "  try: the same MOOR_IFACE and MOOR_PORTS for both",
            describe(peer), own_.rail.interface, own_.rail.provider, seconds(Clock::now() - proofs_.front()));
    }
}

void RemoteJobs::hold(const std::shared_ptr<JobWatch>& lifeline)
{
    held_.push_back(lifeline);
    std::erase_if(watched_, [](const std::weak_ptr<JobWatch>& one) { return one.expired(); });
    watched_.push_back(lifeline);
}

void RemoteJobs::check_lifelines()
{
    for (const std::weak_ptr<JobWatch>& watched : watched_) {
        if (const auto lifeline = watched.lock()) {
            lifeline->check();
        }
    }
}

void RemoteJobs::close_lifelines()
{
    for (const std::weak_ptr<JobWatch>& watched : std::exchange(watched_, {})) {
        if (const auto lifeline = watched.lock()) {
            lifeline->close();
        }
    }
    held_.clear();
}

void RemoteJobs::part(const std::vector<PeerId>& peers, channel::Disconnect farewell)
{
    channel::Channel& channel = engine_.channel();
    for (const PeerId peer : peers) {
        channel.begin_disconnect(peer, farewell);
    }
    for (const PeerId peer : peers) {
        engine_.wait_until([&] { return !channel.is_disconnecting(peer); });
    }
}

void RemoteJobs::part_with(const comm::Group& group)
{
    std::vector<PeerId> peers(group.size());
    for (Rank rank = 0; rank < group.size(); rank++) {
        peers[rank] = group.peer(rank);
    }
    part(peers, channel::Disconnect::temporary);
}

void RemoteJobs::part_with_all(channel::Disconnect farewell)
{
    std::vector<PeerId> peers;
    peers.reserve(known_.size());
    for (const auto& entry : known_) {
        peers.push_back(entry.first);
    }
    part(peers, farewell);
    const Instant deadline = Clock::now() + time_to_linger;
    engine_.wait_until(
        [&] { return engine_.channel().are_disconnects_delivered() || Clock::now() >= deadline; });
}

} // namespace moor::runtime
