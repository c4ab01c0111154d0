// The target's side of a window, for origins that cannot reach its memory. It runs from the engine's
// progress.
#pragma once

#include "comm/async_messages.hpp"
#include "rma/protocol.hpp"
#include "rma/regions.hpp"

#include <list>
#include <set>

namespace moor::rma {

class Target {
public:
    // `memory` is what the network may be let at: nothing, if that can change.
    Target(comm::AsyncMessages& mail, const RegionSet& exposure, std::span<std::byte> memory,
           Control& control);

    // Waits until it has stopped listening. Only then may it be destroyed.
    void close();

    // Passes the lock on to those whose turn it is.
    void grant_locks();

private:
    struct Reception : engine::Transfer {
        Target* server = nullptr;
    };

    struct Deputized {
        EpochLock::Claim claim;
        Rank origin;
        int answer_tag;
    };

    void listen();
    void obey(Rank origin);
    void access(Rank origin, const protocol::Order& order, std::span<const StridedRun> stripes,
                const std::byte* data);
    void access_bulk(Rank origin, const protocol::Order& order, const StridedRun& run);
    void answer(Rank origin, int tag, bool is_good);

    comm::AsyncMessages& mail_;
    const RegionSet& exposure_;
    std::span<std::byte> memory_;
    Control& control_;
    Reception reception_;
    std::unique_ptr<std::byte[]> inbox_;
    std::vector<std::byte> values_;
    std::list<Deputized> claims_;
    std::set<Rank> trespassers_; // who have not been told yet
    bool is_closing_ = false;
};

} // namespace moor::rma
