// Chooses a pair's new route from the offers of its two ends. Both compute the same.
#pragma once

#include "channel/signal.hpp"

namespace moor::channel {

struct RouteChoice {
    Route route;
    std::array<std::uint8_t, max_rails> peer_rails = {0, 1, 2, 3, 4, 5, 6, 7}; // the peer's number for each
};

struct Offers {
    std::span<const RailOffer> own;
    std::span<const RailOffer> peers;
    bool is_leader = false; // exactly one end is; it breaks ties
    bool is_foreign = false;
};

// Takes the rails with the least penalty, and among those the best tier. None if the two share no rail.
std::optional<RouteChoice> choose_route(const Offers& offers);

// Whether this end must replace its link on that rail of the choice, to be rid of a faulty connection. Of
// the two ends, that falls to the one whose other peers are in more trouble, since they have less to lose.
bool must_replace_link(const Offers& offers, const RouteChoice& choice, std::size_t rail);

} // namespace moor::channel
