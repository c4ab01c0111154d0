// One rank's NIC on each of its rails, under the hub's latest advice. The channel's rail numbers are indices
// into plan::Endpoints.
#pragma once

#include "channel/routes.hpp"
#include "plan/routing.hpp"

namespace moor::runtime {

class OwnRails {
public:
    // `plan` must outlive it. `assigned` is the interface that is nearest to the rank, or empty.
    OwnRails(const plan::Plan& plan, Rank rank, plan::Routing first, std::string assigned);

    void take_advice(const plan::Routing& advice);
    std::span<const channel::RailInfo> infos() const { return infos_; }

    const plan::NodePlan& node() const { return node_; }
    plan::Location location() const { return location_; }
    std::uint8_t plan_rail(std::size_t rail) const;
    const plan::Nic& nic(std::size_t rail) const { return node_.nic(plan_rail(rail), infos_[rail].nic); }
    const std::string& provider(std::size_t rail) const { return plan_.provider(plan_rail(rail)); }

    // Under the first advice.
    plan::Endpoints first_endpoints(Rank rank) const;
    channel::Route first_route(Rank peer) const;

private:
    std::uint8_t packet_rail(plan::Bits rails) const;

    const plan::Plan& plan_;
    plan::Routing first_;
    std::string assigned_;
    plan::Location location_;
    plan::NodePlan node_;
    plan::Endpoints own_first_;
    std::vector<channel::RailInfo> infos_;
};

} // namespace moor::runtime
