#include "runtime/routes.hpp"

#include "client/agent_client.hpp"
#include "client/fabric_environment.hpp"
#include "link/fault.hpp"
#include "os/thread.hpp"
#include "util/settings.hpp"

#include <netinet/in.h>

#include <condition_variable>
#include <cstring>
#include <thread>

namespace moor::runtime {
namespace {

// Aborts the job unless the returned thread is stopped in time. Closing an endpoint whose peer is silent can
// hang in a driver, and the agents would take that rank for a busy one. The timeout is counted in ticks, to
// leave out time spent suspended.
std::jthread start_abort_timer(client::JobClient& job_client, Duration timeout, std::string text)
{
    auto timer = [&job_client, timeout, text = std::move(text)](const std::stop_token& stop) {
        constexpr std::chrono::seconds tick(1);
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any stopped;
        for (Duration waited = {}; waited < timeout; waited += tick) {
            if (stopped.wait_for(lock, stop, tick, [&] { return stop.stop_requested(); })) {
                return;
            }
        }
        job_client.abort(1, text);
    };
    return os::start_thread("moor-failover", "times a change of rails", std::move(timer));
}

// The channel's rail numbers are indices into plan::Endpoints.
class JobRoutes final : public channel::Routes {
public:
    JobRoutes(client::JobClient& job_client, rpc::FailoverClient& failover, link::ofi::DomainCache& domains,
              link::ofi::AddressBook book, std::function<void()> check_local_causes)
        : job_client_(job_client),
          failover_(failover),
          domains_(domains),
          rails_(failover.plan.rails()),
          book_(std::move(book)),
          check_local_causes_(std::move(check_local_causes)),
          location_(failover.plan.placement().location_of(job_client.identity().rank)),
          node_(failover.plan.node(location_.node))
    {
        adopt(failover_.latest);
    }

    const rpc::AnnouncedGeneration& announced_generation() const override
    {
        return *reinterpret_cast<const rpc::AnnouncedGeneration*>(failover_.announced_generation.data());
    }

    // A generation that has already been superseded is skipped, since opening its links would take time.
    std::uint32_t update_generation() override
    {
        if (announced_generation() != generation_.number) {
            failover_.poll_agent();
            if (failover_.latest.number == announced_generation()) {
                adopt(failover_.latest);
                set_deadline();
            }
        }
        return generation_.number;
    }

    std::size_t rail_count() const override { return own_ports_.size(); }
    bool carries_packets(std::size_t rail) const override { return rail == 0 || rail >= rails_.width; }

    Bytes max_packet() const override
    {
        Bytes least = INT64_MAX;
        for (const auto& secondary : rails_.secondary) {
            least = std::min<Bytes>(least, plan::provider_of(secondary.provider).packet_size);
        }
        return least;
    }

    std::unique_ptr<link::Link> open(std::size_t rail) override
    {
        const std::jthread deadline = rail + 1 == rail_count() ? std::move(deadline_) : std::jthread();
        if (rail == 0) { // a new generation: in the first, the runtime opens this rail
            close_old_domains();
        }
        if (!own_ports_[rail]) {
            return nullptr;
        }
        link::ofi::AddressBook book = book_;
        book.address_of = [this, rail](PeerId peer) {
            return Rank(peer) < job_client_.identity().size ? address_of(peer, rail) : book_.address_of(peer);
        };
        const client::HiddenFilters hidden; // libfabric 2's tcp reads FI_TCP_IFACE in every fi_getinfo
        return std::make_unique<link::ofi::FabricLink>(domains_.open(own_rail(rail)),
                                                       job_client_.identity().size, std::move(book));
    }

    // Packets take the rail of the rank's assigned NIC. Failing that, the node's ranks are spread over the
    // rails round-robin.
    channel::Route route_to(PeerId peer) const override
    {
        const plan::Location location = failover_.plan.placement().location_of(static_cast<Rank>(peer));
        const plan::Bits shared = plan::endpoints_between(
            rails_, own_ports_,
            plan::endpoints_of(rails_, generation_.routing, failover_.plan.node(location.node), location));
        std::vector<std::uint8_t> choices;
        for (std::size_t rail = 0; rail < own_ports_.size(); rail++) {
            if ((shared & plan::bit(rail)) != 0 && carries_packets(rail)) {
                if (own_nic(rail).interface == assigned_) {
                    return {std::uint8_t(rail), shared};
                }
                choices.push_back(rail);
            }
        }
        if (choices.empty()) {
            fail("the job has no rail left to {}", book_.describe(peer));
        }
        return {choices[location_.local_rank % choices.size()], shared};
    }

    void report_fault(std::size_t rail, const std::exception& fault) override
    {
        deadline_ = {};
        check_local_causes_();
        domains_.note_fault(own_rail(rail));
        const auto* transfer_fault = dynamic_cast<const link::Fault*>(&fault);
        report(rail, transfer_fault != nullptr ? transfer_fault->peer : std::nullopt, fault.what(), true);
    }

    void report_loss(std::size_t rail, PeerId peer) override
    {
        report(rail, peer,
               fmt::format("data for {} was lost, as when a connection is reset", book_.describe(peer)),
               false);
    }

    void freeze() override { failover_.send(rpc::Kind::freeze_rails); }

private:
    // The deadline holds until the last rail is open, or one has failed to open.
    void set_deadline()
    {
        const Duration timeout = 3 * std::max<Duration>(link_timeout_, std::chrono::seconds(3));
        deadline_ = start_abort_timer(
            job_client_, timeout,
            fmt::format("{} cannot change rails: closing and opening its endpoints has hung for {:.0f} s\n"
                        "  likely cause: the provider or its driver waits for a peer that is cut off\n"
                        "  try: repair the port; MOOR_FALLBACK=no keeps a job from using a standby",
                        book_.describe(PeerId(job_client_.identity().rank)), seconds(timeout)));
    }

    void adopt(const rpc::BeginGeneration& generation)
    {
        generation_ = generation;
        own_ports_ = plan::endpoints_of(rails_, generation_.routing, node_, location_);
    }

    const plan::Nic& own_nic(std::size_t rail) const
    {
        return node_.nic(own_ports_[rail]->rail, own_ports_[rail]->nic);
    }

    plan::Rail own_rail(std::size_t rail) const
    {
        const std::string& provider = failover_.plan.provider(own_ports_[rail].value().rail);
        return own_nic(rail).rail(provider, port_of(job_client_.identity().rank, node_, location_));
    }

    void close_old_domains()
    {
        std::vector<plan::Rail> in_use;
        for (std::size_t rail = 0; rail < rail_count(); rail++) {
            if (own_ports_[rail]) {
                in_use.push_back(own_rail(rail));
            }
        }
        try {
            domains_.begin_generation(in_use);
        } catch (const Error& error) {
            job_client_.abort(
                1, fmt::format("{} cannot change rails: {}\n"
                               "  try: a newer libfabric; MOOR_FALLBACK=no keeps a job from using a standby",
                               book_.describe(PeerId(job_client_.identity().rank)), error.what()));
        }
    }

    // A rank uses the same TCP/UDP port on all rails. It is read from the rank's first address, because the
    // planned port may have been taken.
    std::uint16_t port_of(Rank rank, const plan::NodePlan& node, plan::Location location) const
    {
        if (failover_.plan.opaque()) {
            return port_at(node.ports, location.local_rank);
        }
        static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
        sockaddr_in first = {};
        std::memcpy(&first, job_client_.address_of(rank).data(), sizeof first);
        return ntohs(first.sin_port);
    }

    plan::FabricAddress address_of(PeerId peer, std::size_t rail) const
    {
        const auto rank = static_cast<Rank>(peer);
        const plan::Location location = failover_.plan.placement().location_of(rank);
        const plan::NodePlan node = failover_.plan.node(location.node);
        const plan::NicPort nic_port =
            plan::endpoints_of(rails_, generation_.routing, node, location)[rail].value();
        return node.nic(nic_port.rail, nic_port.nic)
            .address.socket(port_of(rank, node, location), own_nic(rail).index);
    }

    void report(std::size_t rail, std::optional<PeerId> peer, std::string what, bool blames_nic_port)
    {
        const client::Identity& self = job_client_.identity();
        const auto other = peer && Rank(*peer) < self.size ? std::optional(Rank(*peer)) : std::nullopt;
        failover_.send(rpc::RailError{generation_.number, self.rank, other, own_ports_[rail].value(),
                                      std::move(what), blames_nic_port});
    }

    static std::string assigned_interface()
    {
        const char* name = std::getenv("MOOR_RANK_IFACE");
        return name != nullptr ? name : "";
    }

    client::JobClient& job_client_;
    rpc::FailoverClient& failover_;
    link::ofi::DomainCache& domains_;
    const plan::Rails& rails_;
    link::ofi::AddressBook book_;
    std::function<void()> check_local_causes_;
    plan::Location location_;
    plan::NodePlan node_;
    std::string assigned_ = assigned_interface();
    rpc::BeginGeneration generation_;
    plan::Endpoints own_ports_;
    std::chrono::seconds link_timeout_{settings::integer(settings::link_timeout)};
    std::jthread deadline_;
};

} // namespace

std::unique_ptr<channel::Routes> make_routes(client::JobClient& job_client, link::ofi::DomainCache& domains,
                                             link::ofi::AddressBook book,
                                             std::function<void()> check_local_causes)
{
    auto* agent_client = dynamic_cast<client::AgentClient*>(&job_client);
    rpc::FailoverClient* failover = agent_client != nullptr ? agent_client->failover_client() : nullptr;
    return failover != nullptr ? std::make_unique<JobRoutes>(job_client, *failover, domains, std::move(book),
                                                             std::move(check_local_causes))
                               : nullptr;
}

} // namespace moor::runtime
