// Opens and closes a channel's links as routes need them, and says how good each rail is at this end.
//
// Closing a link is the one way, with every provider, to take memory back from a transfer. A link that has to
// close first *retires*: its pairs leave it, and the healthy ones get time to finish what they have begun.
// Otherwise their peers would have to close their links too.
#pragma once

#include "channel/routes.hpp"

#include <array>

namespace moor::channel {

class OpenTransfers;
class RailSet;

class LinkKeeper {
public:
    LinkKeeper(RailSet& rails, OpenTransfers& transfers) : rails_(rails), transfers_(transfers) {}

    // Opens the links of the first routes.
    void start();

    // Counts the links that the rail has had before. Peers know the address of only the first.
    std::uint32_t number(std::size_t rail) const { return states_[rail].number; }
    std::uint8_t nic(std::size_t rail) const { return states_[rail].nic; }
    std::uint32_t penalty_of(std::size_t rail, Instant now) const;
    const std::string& error(std::size_t rail) const { return states_[rail].error; } // of the last opening

    bool is_on_wrong_nic(std::size_t rail) const;
    bool is_worth_keeping(std::size_t rail) const; // while no pair uses it

    bool try_open(std::size_t rail, Instant now);
    void close(std::size_t rail, bool will_reopen);

    std::uint32_t retiring() const { return retiring_; } // a bit for each rail
    void retire(std::size_t rail, Instant now);
    Instant retired_at(std::size_t rail) const { return states_[rail].retired_at; }

private:
    struct State {
        std::uint32_t number = 0;
        std::uint8_t nic = 0;
        Instant retired_at = {};
        Instant retry_at = {};
        std::string error;
    };

    RailSet& rails_;
    OpenTransfers& transfers_;
    std::array<State, max_rails> states_;
    std::uint32_t retiring_ = 0;
};

} // namespace moor::channel
