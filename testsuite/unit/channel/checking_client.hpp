// One rank of a MultirailCluster. It uses its channel as an engine does, and checks all that it gets.
#pragma once

#include "channel/channel.hpp"
#include "testsuite/unit/channel/timeline.hpp"

#include <deque>
#include <list>

namespace moor::unit {

class MultirailCluster;

class CheckingClient final : public channel::Client {
    // A buffer belongs to the channel until it is done, and is then overwritten.
    struct Buffer {
        enum class Use { send, zcopy_send, receive, put };

        Use use;
        Rank peer;
        std::uint64_t number;
        std::vector<std::byte> bytes;
        channel::OfferId offer = {};
    };

    // Both must outlive the channel.
    std::deque<channel::Peer> peers_;
    std::list<Buffer> buffers_;

public:
    // `ranks` is by PeerId.
    CheckingClient(MultirailCluster& cluster, Rank rank, std::vector<Rank> ranks, channel::Setup setup);

    void send(Rank to, Bytes size);

    // Writes to one place in the target's window, once all earlier puts to it are complete. It takes a key
    // and retries an aborted write as rma::Origin does.
    void put(Rank to);

    // Fails the simulation unless the window holds what each origin has last put there.
    void check_window();

    PeerId id_of(Rank rank) const;
    channel::Peer& peer(Rank rank) { return channel.peer(id_of(rank)); }
    bool poll() { return channel.poll(static_cast<channel::Client&>(*this)); }

    channel::Channel channel;
    long stall_reports = 0;

    // With a value, large messages count as that GPU's memory wherever the channel can take such memory.
    link::OptionalGpu gpu;

private:
    struct Pair {
        std::uint64_t sent = 0;
        std::uint64_t received = 0;

        // As the origin of puts.
        std::optional<channel::RemoteKey> key;
        bool is_key_due = false;
        int puts_due = 0;
        std::uint64_t puts = 0;

        // As their target.
        std::uint64_t window = 0;
        std::optional<std::uint64_t> expected = 0; // unknown while a put is under way
    };

    channel::Peer& create_peer() override { return peers_.emplace_back(); }
    channel::PollAction on_packet(channel::Peer& from, channel::Kind kind, channel::Packet packet) override;
    channel::SendResult send_pending(channel::Peer&, channel::PendingSend&) override
    {
        return channel::SendResult::done;
    }
    void on_bulk_done(void* owner, Bytes size) override;
    void on_bulk_data(void* owner, Bytes offset, channel::Packet data) override;
    void on_fault(const std::exception&) override {}
    void on_stalled(const channel::Peer&) override { stall_reports++; }
    Instant now() const override { return timeline_.now(); }

    bool try_send_zcopy(Rank to, channel::Packet header, channel::Packet payload);
    void send_large(Rank to, channel::Packet header, channel::Packet payload);
    void on_message(Rank from, channel::Kind kind, channel::Packet packet);
    void start_put(Rank to);
    void finish_put(Rank to, std::uint64_t value);

    MultirailCluster& cluster_;
    Timeline& timeline_;
    Rank rank_;
    std::vector<Rank> ranks_;
    std::vector<Pair> pairs_; // by rank
};

} // namespace moor::unit
