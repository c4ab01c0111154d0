// Ordered, exactly-once delivery of packets to every peer, over shared memory or a network.
#pragma once

#include "channel/job_table.hpp"
#include "channel/peer.hpp"
#include "link/link.hpp"
#include "link/shm/endpoint.hpp"
#include "os/mapping.hpp"
#include "util/pool.hpp"

#include <array>
#include <deque>
#include <memory>
#include <numeric>
#include <set>
#include <unordered_set>

namespace moor::channel {

using link::Packet;

class Failover;

class Client {
public:
    // Returns false if it would rather not be given more of this peer's packets in this poll.
    virtual bool on_packet(Peer& from, Kind kind, Packet packet) = 0;

    // Sends what `item` has to send. True if it is finished, false if it ran out of room.
    // The item has left its queue, and goes back to the front if it is not finished.
    virtual bool on_room(Peer& to, Outgoing& item) = 0;

    // Also for an access. The size is 0 if a change of rails broke that off, with any part of it done.
    virtual void on_bulk_done(void* owner, Bytes size) = 0;

    // A link has failed while sending. Does not return: an exception would unwind through a caller whose
    // transfers are still queued.
    virtual void on_fault(const std::exception& fault) = 0;

    // A transfer has failed, here or at a peer. Does not return if the client's own memory is the cause.
    virtual void check_buffers() {}

protected:
    ~Client() = default;
};

struct Setup {
    JobTable::Job job;
    Rank rank;

    // The ranks that share `memory`, ascending. A rank with no neighbours has memory of its own, so that
    // messages to itself need no special case.
    std::vector<Rank> local_peers;
    os::Mapping memory;

    std::vector<std::unique_ptr<link::Link>> rails; // the first; none if all ranks are neighbours

    // Only for a job with several rails. It keeps up to so many bytes of packets, and one more for each peer.
    std::unique_ptr<Routes> routes = {};
    Bytes replay_limit = 32 * MiB;

    // Links that offer less neither make accesses nor expose memory. With none, no link does.
    std::optional<link::RmaSupport> min_rma_support = link::RmaSupport::software;
};

struct Traffic {
    std::uint64_t shm_packets = 0;
    std::uint64_t shm_bytes = 0;
    std::uint64_t network_packets = 0;
    std::uint64_t network_accesses = 0;
    std::array<std::uint64_t, max_rails> rail_bytes = {};

    std::uint64_t network_bytes() const { return std::reduce(rail_bytes.begin(), rail_bytes.end()); }
};

class Channel final : private link::Listener {
public:
    Channel(Setup setup, Client& client);
    ~Channel();

    const JobTable& jobs() const { return roster_; }
    PeerId add_job(const JobTable::Job& job);

    // For processes of other jobs. Across a network, they are reached on the first rail alone.
    bool is_foreign(PeerId id) const { return id >= PeerId(roster_.own_job().size); }
    void add_rail(std::unique_ptr<link::Link> rail); // to a job that began with none
    void add_inter_job_segment(std::unique_ptr<link::shm::Endpoint> port,
                               std::vector<PeerId> peers); // by place
    void close_inter_job_segments();                       // as the process exits
    void release_unused_segments();                        // those that nobody uses
    void reconnect(PeerId id); // a process that has finalized may come back in a session
    void begin_disconnect(PeerId id, Disconnect farewell); // unless nothing has passed since the last
    bool is_disconnecting(PeerId id) const;
    bool are_disconnects_delivered() const;

    // An equivalence, on which all processes agree. A process shares memory with itself.
    bool shares_memory_with(PeerId id) const;

    Peer& peer(PeerId id)
    {
        Peer* known = table()[static_cast<std::uint32_t>(id)];
        return known != nullptr ? *known : meet(id);
    }

    // Sends a packet of `size` bytes that `fill(std::byte*)` writes, unless it would have to wait.
    template <class Fill>
    bool try_send(Peer& to, Kind kind, Bytes size, Fill fill)
    {
        return to.backlog.empty() && try_send_ahead(to, kind, size, fill);
    }

    // The same without regard to the backlog, for Client::on_room.
    template <class Fill>
    bool try_send_ahead(Peer& to, Kind kind, Bytes size, Fill fill)
    {
        const bool is_long = size >= link::shm::Cells::min_packet && to.is_local();
        std::byte* room = is_long ? to.port->cells().reserve(to.ring) : nullptr;
        const bool is_in_cell = room != nullptr;
        if (!is_in_cell) [[likely]] {
            room = to.is_local() ? to.ring.reserve(size) : draft_remote(to, size);
        }
        if (room == nullptr) [[unlikely]] {
            return false;
        }
        fill(room);
        if (!to.is_local()) {
            return send_remote(to, kind, size, room);
        }
        if (is_in_cell) [[unlikely]] {
            to.port->cells().publish(to.ring, static_cast<std::uint16_t>(kind), size);
        } else {
            to.ring.publish(static_cast<std::uint16_t>(kind), size);
        }
        traffic_.shm_packets++;
        traffic_.shm_bytes += size;
        return true;
    }

    // Packets beyond a peer's `max_copied` are best left unsent while the link is short of buffers.
    bool welcomes_long_packet(const Peer& to) const;

    // Like try_send_ahead, for such a packet. `body` must stay as it is until Client::on_bulk_done.
    bool can_gather(const Peer& to) const { return !to.conversation.is_kept && !to.parting.is_gone; }
    bool try_send_gathered(Peer& to, Kind kind, Packet head, Packet body, void* owner);

    // Sends now or later, in order, from a copy if need be.
    void send(Peer& to, Kind kind, Packet packet);

    // The same, but ahead of the backlog. Not for Client::on_room.
    void send_ahead(Peer& to, Kind kind, Packet packet);

    // Both have Client::on_room called for the item, from `poll`, until it is finished.
    void queue(Peer& to, Outgoing& item);
    void queue_stream(Peer& to, Outgoing& item);

    // Transfers with no copy: from or to a neighbour's memory, and across the network. Each may refuse.
    bool write(Peer& to, std::uint64_t address, std::span<const std::byte> from);
    bool read(Peer& from, std::uint64_t address, std::span<std::byte> into);
    Bytes max_bulk() const { return max_bulk_; }
    bool receive_bulk(Peer& from, link::BulkTag cookie, std::span<std::byte> into, void* owner);
    bool send_bulk(Peer& to, link::BulkTag cookie, std::span<const std::byte> from, void* owner);

    // Accesses by the network to memory that a peer has exposed, under a `name` of its choice. `access` may
    // refuse, and needs a pass that is granted and current.
    bool can_rma(const Peer& peer) const;
    RemoteKey export_memory(const Peer& to, const void* name, std::span<std::byte> memory);
    void revoke_memory(const void* name);
    bool access(Peer& peer, const link::RmaOp& access, void* owner);
    const std::unordered_set<Piece*>& accesses() const { return accesses_; } // under way

    // Moves everything along, and tells whether anything happened. `client` is the one given to the
    // constructor, as its own type, so that packets from shared memory reach it by a direct call.
    template <class Concrete>
    bool poll(Concrete& client)
    {
        bool any = port_.poll([&](int place, std::uint16_t kind, Packet packet) {
            return client.on_packet(peer(PeerId(neighbours_[place])), static_cast<Kind>(kind), packet);
        });
        if (!annexes_.empty()) [[unlikely]] {
            any |= poll_annexes();
        }
        if (uses_network()) {
            any |= poll_rails();
        }
        if (!waiting_.empty()) [[unlikely]] {
            any |= flush();
        }
        return any;
    }

    // Asks for acknowledgements, and tells whether all that was sent in this job has been delivered.
    bool try_drain();

    // The same for a rank that may exit with no fence; see early_exit.cpp.
    void send_acks();
    void request_acks();
    bool is_all_acked() const;
    void on_fence_passed();                          // past which nobody is owed anything
    void forget_exited(const std::set<Rank>& ranks); // repeat it, since their last packets may come late

    // The peers to which traffic has been stuck for so long that the path should be tested.
    // Call it a few times a second while waiting. Throws if data has been lost for good.
    std::vector<PeerId> check_stalls(Instant now);

    // For a peer that `check_stalls` has returned: take a mark, and ask later whether nothing has moved
    // since.
    std::uint32_t stall_mark(PeerId id) { return peer(id).conversation.stall.progress; }
    bool is_stalled_at(PeerId id, std::uint32_t mark)
    {
        return peer(id).conversation.stall.doubt_at != Instant{} && stall_mark(id) == mark;
    }

    // For a client that gives up for good: no peer may send at once or read its memory, and no card write to
    // it. After the second, which must not be called from within `poll`, nothing may be sent or polled.
    void withdraw();
    void close_links();

    bool uses_network() const { return !rails_.empty(); }
    bool has_bulk_in_flight() const { return bulk_in_flight_ != 0; }
    bool has_backlog() const { return !waiting_.empty(); }
    link::shm::Endpoint& shm_endpoint() { return port_; }
    std::span<const std::uint16_t> cpus_of(PeerId id) const; // none unless it is a neighbour in this job
    const Traffic& traffic() const { return traffic_; }
    const Failover* failover() const { return failover_.get(); }

    // A note in a hatch counts as a packet.
    void count_swap(Bytes size)
    {
        traffic_.shm_packets++;
        traffic_.shm_bytes += size;
    }

private:
    friend class Failover;
    friend class Stripes;

    // Shared memory with processes of other jobs.
    struct Annex {
        std::unique_ptr<link::shm::Endpoint> port;
        std::vector<PeerId> peers;
    };

    // kin.cpp
    bool poll_annexes();
    void on_farewell(Peer& from, Packet packet);

    // channel.cpp
    Peer** table() const { return reinterpret_cast<Peer**>(table_.data()); }
    Peer& meet(PeerId id);
    void attend(Peer& peer);
    bool flush();
    bool flush_queue(Peer& to, List<Outgoing, Outgoing>& queue);
    bool try_send_bytes(Peer& to, Kind kind, Packet packet);

    // Runs `call` on the rail's link, and takes a fault for a refusal if there is a rail to move to.
    template <class Call>
    bool is_accepted(std::size_t rail, Call call)
    {
        try {
            return call(*rails_[rail]);
        } catch (const std::exception& fault) {
            on_link_fault(rail, fault);
            return false;
        }
    }

    // network.cpp
    void on_link_fault(std::size_t rail, const std::exception& fault);
    std::byte* draft_remote(Peer& to, Bytes size);
    bool send_remote(Peer& to, Kind kind, Bytes size, std::byte* room);
    bool transmit(Peer& to, Kind kind, std::uint32_t sequence, Bytes size, std::byte* room);
    void write_header(const Peer& to, Kind kind, std::uint32_t sequence, std::byte* room) const;
    void note_transmitted(Peer& to, Bytes size);
    bool transmit_copy(Peer& to, Kind kind, std::uint32_t sequence, Packet payload);
    void pay_dues(Peer& to);
    bool poll_rails();
    void on_packet(Packet packet) override;
    void on_bulk_done(void* owner, Bytes size) override;
    void deliver(Peer& from, Packet packet);
    void on_signal(Peer& from, Kind kind, Packet payload);
    bool start_piece(const Piece& model, link::BulkTag cookie, std::span<std::byte> memory);
    bool post(Piece& piece, std::size_t rail, link::BulkTag tag, std::span<std::byte> memory);
    void count_bulk(Peer& peer, int change);

    // access.cpp
    link::Link* usable_link(const Peer& peer) const;
    void end_access(Piece& piece, Bytes size);
    void break_off_accesses();

    // review.cpp
    void probe(Peer& to);
    void inquire(Peer& to, bool is_owed, Instant now);

    Client& client_;
    Rank rank_;
    std::optional<link::RmaSupport> least_reach_;
    JobTable roster_;
    std::vector<Rank> neighbours_;
    link::shm::Endpoint port_;
    std::vector<Annex> annexes_;
    std::unique_ptr<link::shm::Endpoint> sink_; // for the peers of annexes that have been released
    std::vector<std::unique_ptr<link::Link>> rails_;
    os::Mapping table_; // of Peer*, by PeerId; pages of peers that are never met are never touched
    std::deque<Peer> peers_;
    List<Peer, Peer> waiting_;
    long bulk_in_flight_ = 0;
    Traffic traffic_;
    Bytes max_packet_ = 0; // fits every rail that the job may come to use
    Bytes max_copied_ = 0;
    Bytes max_bulk_ = 0;
    Pool<Piece> pieces_;
    std::unordered_set<Piece*> accesses_;
    std::unique_ptr<Failover> failover_;
};

} // namespace moor::channel
