// The target's side of a window, for origins that cannot reach its memory. It runs from the engine's
// progress.
#pragma once

#include "rma/exposure.hpp"
#include "rma/mail.hpp"
#include "rma/protocol.hpp"

#include <list>
#include <set>

namespace moor::rma {

class Server {
public:
    // `memory` is what the network may be let at: nothing, if that can change.
    Server(Mail& mail, const Exposure& exposure, std::span<std::byte> memory, Control& control);

    // Waits until it has stopped listening. Only then may it be destroyed.
    void close();

    // Passes the lock on to those whose turn it is.
    void grant_locks();

private:
    struct Reception : engine::Transfer {
        Server* server = nullptr;
    };

    struct Deputized {
        EpochLock::Claim claim;
        Rank origin;
        int answer_tag;
    };

    void listen();
    void obey(Rank origin);
    void access(Rank origin, const protocol::Order& order, std::span<const Stripe> stripes,
                const std::byte* data);
    void access_bulk(Rank origin, const protocol::Order& order, const Stripe& run);
    void answer(Rank origin, int tag, bool is_good);

    Mail& mail_;
    const Exposure& exposure_;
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
