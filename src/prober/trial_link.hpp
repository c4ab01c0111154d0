// The ranks' own kind of link, with a protocol for testing it: each end fetches known data from its peers, by
// any of the operations that a job uses, and checks every byte.
//
//   Operation                  Request           Answer
//   small_packet, full_packet  with the data     the data, in a packet
//   packet_burst               .                 the data, in packets
//   tagged_transfer            a posted receive  a tagged send
//   rma_read                   .                 a key, with which the requester reads
//   read_transfer              a receive ring    the same, written into that ring if the link has rings
#pragma once

#include "link/ofi/fabric_link.hpp"
#include "os/mapping.hpp"
#include "plan/plan.hpp"
#include "plan/vote.hpp"
#include "util/clock.hpp"

#include <deque>
#include <map>
#include <optional>
#include <set>

namespace moor::prober {

class TrialLink final : private link::Listener {
public:
    using Operation = plan::ProbeOperation;

    // The most that an rma_read fetches.
    static constexpr Bytes window_size = 4 * KiB;

    struct Setup {
        std::string provider;
        plan::Nic nic;
        std::uint16_t port = 0;
        std::size_t peers = 1;
        Bytes max_size = 0;      // of a fetch
        std::uint64_t token = 0; // a packet with another token gets no answer
        NodeId node = {};
    };

    // The fetches from one peer, one at a time.
    class Fetch {
    public:
        enum class State { pending, passed, damaged, wrong_peer };

        State state = State::passed;
        Operation operation = {};
        Bytes size = 0;
        Duration time = {};                            // once it has passed, without the check of the data
        std::optional<link::ofi::TransferFault> fault; // the latest; the fetch is then tried again

    private:
        friend TrialLink;
        enum class Step { begin, request, read, wait };

        std::uint32_t index_ = 0;
        PeerId peer_ = {};
        NodeId node_ = {};
        os::Mapping buffer_;
        Step step_ = Step::wait;
        std::uint32_t serial_ = 0; // of the attempt
        link::RemoteAddress remote_;
        std::optional<link::ReceiveRing> ring_;
        std::set<Bytes> offsets_; // of the packets that have arrived
        Bytes missing_ = 0;
        Instant started_;
        Instant not_before_;
    };

    // Throws a FabricError.
    explicit TrialLink(Setup setup);
    TrialLink(const TrialLink&) = delete;

    plan::FabricAddress address() const { return link_.address(); }

    // The most data in a full_packet.
    Bytes max_payload() const;

    // The operation by which a job moves a large message.
    Operation large_operation() const;

    link::RmaSupport rma_support() const { return link_.rma_support(); }
    plan::GpuPath gpu_path() const { return link_.gpu_path(); }

    // `node` is the one that must answer at that address.
    Fetch& add_peer(const plan::FabricAddress& address, NodeId node);

    // The previous fetch must have passed. Where a job would fall back to another operation, as when memory
    // cannot be registered, so does this. It also shortens `size` to what the link can move at once.
    void start(Fetch& fetch, Operation operation, Bytes size);

    // Makes progress, and returns whether anything happened. Throws a FabricError if the endpoint itself has
    // failed.
    bool poll();

private:
    struct Header;

    // To a peer's latest request.
    struct Answer {
        Operation operation = {};
        std::uint32_t serial = 0;
        Bytes size = 0;
        bool was_damaged = false; // the request
        std::optional<link::ReceiveRing> ring = {};
        Bytes sent = 0;
        bool is_due = true;
        Instant not_before = {};
    };

    void on_packet(link::Packet packet) override;
    void on_bulk_done(void* owner, Bytes size) override;
    void on_fault(const link::ofi::TransferFault& fault);
    PeerId peer_at(const plan::FabricAddress& address);
    bool try_send(PeerId to, Header header, std::span<const std::byte> address, Bytes payload);
    bool try_write(PeerId to, Header header, const link::ReceiveRing& ring);
    void post_all();

    // The requester's side.
    void advance(Fetch& fetch);
    void begin_attempt(Fetch& fetch);
    void post_read(Fetch& fetch);
    void on_answer(const Header& header, link::Packet payload);
    void finish(Fetch& fetch) const;

    // The answering side.
    void on_request(const Header& header, link::Packet rest);
    bool try_answer(PeerId to, std::uint32_t fetch, Answer& answer);
    std::span<std::byte> source(Bytes size);

    Setup setup_;
    std::vector<plan::FabricAddress> peers_; // by PeerId
    std::deque<Fetch> fetches_;
    std::map<std::pair<PeerId, std::uint32_t>, Answer> answers_; // by the peer's fetch
    os::Mapping source_;
    Bytes filled_ = 0;
    std::optional<link::Exposure> exposure_;
    std::uint32_t next_serial_ = 1;
    link::ofi::FabricLink link_; // after the buffers, which must outlive it
    plan::FabricAddress address_;
    Bytes max_transfer_;
};

} // namespace moor::prober
