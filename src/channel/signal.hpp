// The datagram by which two processes talk about their path without using it. Each holds the sender's whole
// state, so any of them may be lost.
#pragma once

#include "channel/routes.hpp"
#include "util/error.hpp"

#include <vector>

namespace moor::channel {

// One end's view of one of its rails, as a repair begins.
struct RailOffer {
    static constexpr std::uint32_t unusable = UINT32_MAX;

    std::uint32_t penalty = 0; // see rail_record.hpp
    std::uint8_t tier = 0;
    std::uint8_t nic = 0;
    bool carries_packets = true;
    bool is_home = false;
    NetworkName network = {};
    link::ConnectionId connection = 0; // on the old route

    // For links that cannot reset one connection. Links are numbered, on each rail. If the present one has a
    // faulty connection, `faulty_with` is the peer's link at its other end.
    std::uint32_t link = 0;
    std::optional<std::uint32_t> faulty_with = {};
    std::uint16_t troubled_share = 0; // of the link's peers, in thousandths

    void fields(auto& visit)
    {
        visit.all(penalty, tier, nic, carries_packets, is_home, network, connection, link, faulty_with,
                  troubled_share);
    }
};

struct OpenLink {
    std::uint32_t number = 0;
    link::Address address = {}; // empty unless the new route has that rail

    void fields(auto& visit) { visit.all(number, address); }
};

// One end's part in the pair's latest repair; see recovery.hpp.
struct RepairState {
    enum class Step : std::uint8_t { committed, draining, ready };

    std::uint32_t generation = 0;
    Step step = Step::committed;
    std::vector<RailOffer> offers = {}; // by rail; they do not change within a generation
    bool is_planned = false;            // this end knows of nothing wrong with the old route
    bool has_rma = false;               // under way, on the old route
    bool is_drained = false;            // no transfer is
    bool has_lost_writes = false;       // RMA writes have been aborted, and may still arrive
    std::vector<OpenLink> links = {};   // by rail, once it is ready

    void fields(auto& visit)
    {
        visit.all(generation, step, offers, is_planned, has_rma, is_drained, has_lost_writes, links);
    }
};

struct RailTraffic {
    link::ConnectionId connection = 0;
    std::uint64_t port_bytes = 0;

    void fields(auto& visit) { visit.all(connection, port_bytes); }
};

struct Signal {
    std::uint64_t token = 0; // of the sender's job, as in a packet
    Rank source = 0;
    std::uint64_t target_token = 0;
    Rank target = 0;
    std::uint32_t serial = 0;
    bool is_on_all_rails = false;
    bool is_relayed = false;

    // An answer shows that its sender has read its links after the query arrived.
    bool wants_answer = false;
    std::uint32_t query = 0;
    std::uint32_t answer = 0; // the latest query from the other end

    RepairState repair = {};
    std::array<RailTraffic, max_rails> traffic = {};

    void check() const
    {
        if (repair.offers.size() > max_rails ||
            repair.links.size() != (repair.step == RepairState::Step::draining ? 0 : repair.offers.size())) {
            fail("a signal has the wrong number of rails");
        }
    }

    void fields(auto& visit)
    {
        visit.all(token, source, target_token, target, serial, is_on_all_rails, is_relayed, wants_answer,
                  query, answer, repair, traffic);
    }
};

} // namespace moor::channel
