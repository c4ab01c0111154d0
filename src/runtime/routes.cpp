#include "runtime/routes.hpp"

#include "client/agent_client.hpp"
#include "link/fault.hpp"
#include "util/settings.hpp"

#include <netinet/in.h>

#include <condition_variable>
#include <cstring>
#include <thread>

namespace moor::runtime {
namespace {

// Closing an endpoint whose peer is silent can hang in a driver, where the agents would take the rank for a
// busy one. The deadline is counted in ticks, so that time spent suspended is not.
std::jthread end_job_unless_stopped(client::JobClient& membership, Duration patience, std::string text)
{
    return std::jthread([&membership, patience, text = std::move(text)](const std::stop_token& stop) {
        constexpr std::chrono::seconds tick(1);
        std::mutex mutex;
        std::unique_lock lock(mutex);
        std::condition_variable_any stopped;
        for (Duration waited = {}; waited < patience; waited += tick) {
            if (stopped.wait_for(lock, stop, tick, [&] { return stop.stop_requested(); })) {
                return;
            }
        }
        membership.abort(1, text);
    });
}

// The channel's rails are the positions of plan::Endpoints.
class JobRoutes final : public channel::Routes {
public:
    JobRoutes(client::JobClient& membership, rpc::FailoverClient& line, link::ofi::AddressBook book,
              std::function<void()> rule_out_own_causes)
        : membership_(membership),
          line_(line),
          rails_(line.plan.rails()),
          book_(std::move(book)),
          rule_out_own_causes_(std::move(rule_out_own_causes)),
          place_(line.plan.placement().location_of(membership.identity().rank)),
          node_(line.plan.node(place_.node))
    {
        adopt(line_.latest);
    }

    const rpc::AnnouncedGeneration& announced_generation() const override
    {
        return *reinterpret_cast<const rpc::AnnouncedGeneration*>(line_.announced_generation.data());
    }

    // An epoch that is already over is passed by, since opening its links would take time.
    std::uint32_t update_generation() override
    {
        if (announced_generation() != epoch_.number) {
            line_.poll_agent();
            if (line_.latest.number == announced_generation()) {
                adopt(line_.latest);
                set_deadline();
            }
        }
        return epoch_.number;
    }

    std::size_t rail_count() const override { return ours_.size(); }
    bool carries_packets(std::size_t rail) const override { return rail == 0 || rail >= rails_.width; }

    Bytes max_packet() const override
    {
        Bytes least = INT64_MAX;
        for (const auto& spare : rails_.secondary) {
            least = std::min(least, link::ofi::preferred_packet(spare.provider));
        }
        return least;
    }

    std::unique_ptr<link::Link> open(std::size_t rail) override
    {
        const std::jthread deadline = rail + 1 == rail_count() ? std::move(deadline_) : std::jthread();
        if (!ours_[rail]) {
            return nullptr;
        }
        const std::uint8_t number = ours_[rail]->rail;
        const std::string& provider =
            number == 0 ? line_.plan.provider() : rails_.secondary[number - 1].provider;
        link::ofi::AddressBook book = book_;
        book.address_of = [this, rail](PeerId peer) {
            return Rank(peer) < membership_.identity().size ? address_of(peer, rail) : book_.address_of(peer);
        };
        return std::make_unique<link::ofi::FabricLink>(
            own_lane(rail).rail(provider, port_of(membership_.identity().rank, node_, place_)),
            membership_.identity().size, std::move(book));
    }

    // Packets take the rail that the rank was pinned to, or else the ranks take the rails in turn.
    channel::Route route_to(PeerId peer) const override
    {
        const plan::Location place = line_.plan.placement().location_of(static_cast<Rank>(peer));
        const plan::Bits shared = plan::endpoints_between(
            rails_, ours_, plan::endpoints_of(rails_, epoch_.routing, line_.plan.node(place.node), place));
        std::vector<std::uint8_t> choices;
        for (std::size_t rail = 0; rail < ours_.size(); rail++) {
            if ((shared & plan::bit(rail)) != 0 && carries_packets(rail)) {
                if (own_lane(rail).interface == pinned_) {
                    return {std::uint8_t(rail), shared};
                }
                choices.push_back(rail);
            }
        }
        if (choices.empty()) {
            fail("the job has no rail left to {}", book_.describe(peer));
        }
        return {choices[place_.local_rank % choices.size()], shared};
    }

    void report_fault(std::size_t rail, const std::exception& fault) override
    {
        deadline_ = {};
        rule_out_own_causes_();
        const auto* of_transfer = dynamic_cast<const link::Fault*>(&fault);
        report(rail, of_transfer != nullptr ? of_transfer->peer : std::nullopt, fault.what(), true);
    }

    void report_loss(std::size_t rail, PeerId peer) override
    {
        report(rail, peer,
               fmt::format("data for {} was lost, as when a connection is reset", book_.describe(peer)),
               false);
    }

    void freeze() override { line_.send(rpc::Kind::freeze_rails); }

private:
    // It lasts until the last rail is open, or one has failed to.
    void set_deadline()
    {
        const Duration patience = 3 * std::max<Duration>(link_timeout_, std::chrono::seconds(3));
        deadline_ = end_job_unless_stopped(
            membership_, patience,
            fmt::format("{} cannot change rails: closing and opening its endpoints has hung for {:.0f} s\n"
                        "  likely cause: the provider or its driver waits for a peer that is cut off\n"
                        "  try: repair the port; MOOR_FALLBACK=no keeps a job from using a standby",
                        book_.describe(PeerId(membership_.identity().rank)), seconds(patience)));
    }

    void adopt(const rpc::BeginGeneration& epoch)
    {
        epoch_ = epoch;
        ours_ = plan::endpoints_of(rails_, epoch_.routing, node_, place_);
    }

    const plan::Nic& own_lane(std::size_t rail) const
    {
        return node_.nic(ours_[rail]->rail, ours_[rail]->nic);
    }

    // A rank has one port on all rails. If the planned one was taken, its first address tells which.
    std::uint16_t port_of(Rank rank, const plan::NodePlan& node, plan::Location place) const
    {
        if (line_.plan.opaque()) {
            return port_at(node.ports, place.local_rank);
        }
        static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
        sockaddr_in first = {};
        std::memcpy(&first, membership_.address_of(rank).data(), sizeof first);
        return ntohs(first.sin_port);
    }

    plan::FabricAddress address_of(PeerId peer, std::size_t rail) const
    {
        const auto rank = static_cast<Rank>(peer);
        const plan::Location place = line_.plan.placement().location_of(rank);
        const plan::NodePlan node = line_.plan.node(place.node);
        const plan::NicPort port = plan::endpoints_of(rails_, epoch_.routing, node, place)[rail].value();
        return node.nic(port.rail, port.nic).address.socket(port_of(rank, node, place), own_lane(rail).index);
    }

    void report(std::size_t rail, std::optional<PeerId> peer, std::string what, bool blames_port)
    {
        const client::Identity& self = membership_.identity();
        const auto other = peer && Rank(*peer) < self.size ? std::optional(Rank(*peer)) : std::nullopt;
        line_.send(rpc::RailError{epoch_.number, self.rank, other, ours_[rail].value(), std::move(what),
                                  blames_port});
    }

    static std::string pinned_interface()
    {
        const char* name = std::getenv("MOOR_RANK_IFACE");
        return name != nullptr ? name : "";
    }

    client::JobClient& membership_;
    rpc::FailoverClient& line_;
    const plan::Rails& rails_;
    link::ofi::AddressBook book_;
    std::function<void()> rule_out_own_causes_;
    plan::Location place_;
    plan::NodePlan node_;
    std::string pinned_ = pinned_interface();
    rpc::BeginGeneration epoch_;
    plan::Endpoints ours_;
    std::chrono::seconds link_timeout_{settings::integer(settings::link_timeout)};
    std::jthread deadline_;
};

} // namespace

std::unique_ptr<channel::Routes> routes_of(client::JobClient& membership, link::ofi::AddressBook book,
                                           std::function<void()> rule_out_own_causes)
{
    auto* member = dynamic_cast<client::AgentClient*>(&membership);
    rpc::FailoverClient* line = member != nullptr ? member->failover_client() : nullptr;
    return line != nullptr ? std::make_unique<JobRoutes>(membership, *line, std::move(book),
                                                         std::move(rule_out_own_causes))
                           : nullptr;
}

} // namespace moor::runtime
