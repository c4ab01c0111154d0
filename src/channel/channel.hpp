// Ordered, exactly-once delivery of packets to every peer, over shared memory or a network.
//
// Channel chooses the path for each call, and dispatches what arrives. Its parts do the work:
//
//   PeerTable         the jobs and the peers that are known
//   Backlog           sends that wait for room
//   ShmPeer           packets, CMA and the pair exchange with one local peer
//   InterJobSegments  shared memory with other jobs
//   RailSet           the network links
//   ReliableStream    sequence numbers, acks, reordering and replay on those links
//   BulkSender, BulkReceiver
//                     large messages, which the links move with no copy
//   Rma               the provider's own puts and gets
//   PathMonitor       faulty paths, and their repair
//
// A try_send function returns false if it found no room. Call it again after a poll.
#pragma once

#include "channel/bulk_receiver.hpp"
#include "channel/bulk_sender.hpp"
#include "channel/inter_job_segments.hpp"
#include "channel/path_monitor.hpp"
#include "channel/peer.hpp"
#include "channel/peer_table.hpp"
#include "channel/rail_set.hpp"
#include "channel/rma.hpp"
#include "channel/traffic.hpp"
#include "os/mapping.hpp"

#include <memory>
#include <optional>
#include <set>
#include <vector>

namespace moor::channel {

struct Setup {
    JobTable::Job job;
    Rank rank;

    // The ranks that share `memory`, ascending, with this one among them. A rank that is alone has memory of
    // its own, so that messages to itself need no special case.
    std::vector<Rank> local_peers;
    os::Mapping memory;

    std::unique_ptr<link::Link> first_rail; // null if all ranks are local peers

    std::unique_ptr<Routes> routes = {}; // null if a path cannot be repaired

    // The ReplayBuffer may exceed it by one packet for each peer.
    Bytes replay_limit = 32 * MiB;

    // A link with less support is not used for RMA. With no value, no link is.
    std::optional<link::RmaSupport> min_rma_support = link::RmaSupport::software;
};

class Channel final : public link::Listener {
public:
    Channel(Setup setup, Client& client);
    ~Channel();

    const JobTable& jobs() const { return peers_.jobs(); }

    Peer& peer(PeerId id)
    {
        Peer* known = peers_.find(id);
        return known != nullptr ? *known : add_peer(id);
    }

    // An equivalence relation, on which all processes agree. A process shares memory with itself.
    bool shares_memory_with(PeerId id) const;

    // Empty unless that is a local peer in this job.
    std::span<const std::uint16_t> cpus_of(PeerId id) const;

    // Packets

    // Lets long packets to local peers go in cells; see link/shm/cells.hpp.
    void enable_cells() { endpoint_.cells().enable(); }

    // Sends a packet of `size` bytes that `fill(std::byte*)` writes. It overtakes the peer's backlog, so call
    // it only if that is empty, or from Client::send_pending.
    template <class Fill>
    bool try_send(Peer& to, Kind kind, Bytes size, Fill fill)
    {
        if (!to.is_local()) {
            return try_send_remote(to, kind, size, fill);
        }
        const bool is_long = size >= link::shm::Cells::min_packet;
        std::byte* room = is_long ? to.shm.reserve_cell() : nullptr;
        const bool is_in_cell = room != nullptr;
        if (!is_in_cell) [[likely]] {
            room = to.shm.reserve(size);
        }
        if (room == nullptr) [[unlikely]] {
            return false;
        }
        fill(room);
        if (is_in_cell) [[unlikely]] {
            to.shm.publish_cell(kind, size);
        } else {
            to.shm.publish(kind, size);
        }
        count_shm_packet(size);
        return true;
    }

    // The same, for a peer that is known not to be local.
    template <class Fill>
    bool try_send_remote(Peer& to, Kind kind, Bytes size, Fill fill)
    {
        std::byte* room = stream_.reserve(to, size);
        if (room == nullptr) [[unlikely]] {
            return is_unreachable(to);
        }
        fill(room);
        return stream_.try_send(to, kind, size, room);
    }

    // False while slow peers hold much of the send memory. Packets above `max_copied` are then best avoided.
    bool accepts_long_packet(const Peer& to) { return stream_.has_room_for_zcopy(to); }

    // Like try_send, for such a long packet. `body` must not change until Client::on_bulk_done.
    bool try_send_zcopy(Peer& to, Kind kind, Packet head, Packet body, void* owner)
    {
        return stream_.try_send_zcopy(to, kind, head, body, owner);
    }

    // For a peer across the network; see ReliableStream.
    bool has_room_for_burst(const Peer& to, int packets, Bytes size) const
    {
        return stream_.has_room_for_burst(to, packets, size);
    }

    // Whether the links had finished with all that was sent across the network, at the last poll.
    bool is_sending_idle() const { return !stream_.has_in_flight() && !bulk_sender_.has_offers(); }

    // Sends now, or else queues a copy in the backlog.
    void send(Peer& to, Kind kind, Packet packet);

    // The same, but it overtakes the backlog. Do not call it from Client::send_pending.
    void send_urgent(Peer& to, Kind kind, Packet packet);

    // Both make `poll` call Client::send_pending for the item until it is done. Data yields to packets.
    void queue(Peer& to, PendingSend& item) { backlog_.push(to, item); }
    void queue_data(Peer& to, PendingSend& item) { backlog_.push_data(to, item); }

    // Transfers without packets

    // For a local peer. False if the kernel refuses.
    bool try_cma_read(Peer& from, std::uint64_t address, std::span<std::byte> into);
    bool try_cma_write(Peer& to, std::uint64_t address, std::span<const std::byte> from);

    // See ShmPeer::begin_exchange. An exchange counts as a packet.
    void finish_exchange(Peer& with, Bytes size)
    {
        with.shm.finish_exchange();
        count_shm_packet(size);
    }

    // Across the network.
    BulkSender& bulk_sender() { return bulk_sender_; }
    BulkReceiver& bulk_receiver() { return bulk_receiver_; }

    // Whether the link to that peer, as of now, may take a GPU's memory for a bulk transfer.
    bool reaches_device_memory(const Peer& peer) const;

    Rma& rma() { return rma_; }
    const Rma& rma() const { return rma_; }

    // Progress

    // Polls everything once, and tells whether anything happened. `client` is the one given to the
    // constructor, as its own type, so that packets from shared memory reach it by a direct call.
    template <class ConcreteClient>
    bool poll(ConcreteClient& client)
    {
        bool any = endpoint_.poll([&](int local_rank, std::uint16_t kind, Packet packet) {
            Peer& from = peer(PeerId(local_peers_[local_rank]));
            return client.on_packet(from, static_cast<Kind>(kind), packet) == PollAction::proceed;
        });
        if (!segments_.empty()) [[unlikely]] {
            any |= poll_inter_job_segments();
        }
        if (uses_network()) {
            any |= poll_rails();
        }
        if (has_backlog()) [[unlikely]] {
            any |= flush_backlog();
        }
        return any;
    }

    // To sleep until a link needs polling: call this, poll once more, and wait for the descriptors.
    WaitDescriptors arm_links();

    // Called only by the links, as their Listener.
    void on_packet(Packet packet) override;
    void on_sent(void* context) override { stream_.on_sent(context); }
    void on_bulk_done(void* context, Bytes size) override;
    void on_bulk_failed(void* context) override;

    // The paths should be checked at that time, which the next poll does after a request. Any thread may call
    // these two, without the lock.
    Instant next_path_check() const { return monitor_.next_check(); }
    void request_path_check() { rails_.request_check(); }

    // Whether some peer is running, and is talking about its path with this process.
    bool is_hearing_peers() const { return monitor_.is_hearing_peers(); }

    // For a peer that Client::on_stalled has named: take a mark, and ask later whether nothing has moved
    // since.
    std::uint32_t stall_mark(PeerId id) { return peer(id).stall.progress(); }
    bool is_stalled_at(PeerId id, std::uint32_t mark)
    {
        return peer(id).is_waiting() && stall_mark(id) == mark;
    }

    // Other jobs; see remote_jobs.cpp.

    PeerId add_job(const JobTable::Job& job) { return peers_.add_job(job); }
    bool is_foreign(PeerId id) const { return jobs().is_foreign(id); }

    // The addresses of this end and of the peer's, if their path has been repaired.
    std::optional<std::pair<link::Address, link::Address>> repaired_addresses(PeerId id) const;

    // For a job that had none.
    void start_network(std::unique_ptr<link::Link> first_rail, std::unique_ptr<Routes> routes);

    void add_inter_job_segment(std::unique_ptr<link::shm::Endpoint> endpoint, std::vector<PeerId> members);
    void release_unused_segments() { segments_.release_unused(); }
    void close_inter_job_segments() { segments_.close(); } // as the process exits

    void begin_disconnect(PeerId id, Disconnect type);
    bool is_disconnecting(PeerId id) const;
    bool are_disconnects_delivered() const;
    bool may_have_exited(const Peer& peer) const; // so nothing should be sent to it
    void reconnect(PeerId id);                    // a process that has finalized may come back in a session

    // Finalizing; see drain.cpp. These concern this job's ranks only.

    // Requests acks, and tells whether all that was sent has been delivered.
    bool try_drain();

    // The same in steps, for a rank that may exit with no fence.
    void send_acks();
    void request_acks();
    bool is_all_acked() const;
    void forget_exited(const std::set<Rank>& ranks); // repeat it, since their last packets may come late

    // For a client that has failed for good. After revoke_cma, no local peer can use this process's memory.
    // After close_links, no NIC can, and nothing may be sent or polled. Do not call it from within `poll`.
    void revoke_cma();
    void close_links() { rails_.close_links(); }

    bool uses_network() const { return !rails_.empty(); }
    bool has_bulk_in_flight() const { return bulk_.has_in_flight() || bulk_sender_.has_sent_ahead(); }
    bool has_backlog() const { return !backlog_.empty(); }
    link::shm::Endpoint& shm_endpoint() { return endpoint_; }
    const Traffic& traffic() const { return traffic_; }
    Bytes replay_bytes() const { return stream_.replay_bytes(); }

private:
    void count_shm_packet(Bytes size)
    {
        traffic_.shm_packets++;
        traffic_.shm_bytes += size;
    }

    // It has exited during a repair, so packets to it are dropped.
    static bool is_unreachable(const Peer& peer)
    {
        return peer.disconnect.is_closed() && peer.stream.is_suspended();
    }

    Peer& add_peer(PeerId id);
    bool try_send_copy(Peer& to, Kind kind, Packet packet);
    bool poll_inter_job_segments();
    bool poll_rails();
    bool poll_and_check();
    bool poll_links();
    std::uint32_t polled_rails() const; // a bit for each
    bool flush_backlog();
    void receive(Packet packet);
    void deliver(Peer& from, Packet packet);
    void deliver_own(Peer& from, Kind kind, Packet payload);
    void complete(LinkOp& op, Bytes size);
    void deliver_early_packets(Peer& from);
    void on_disconnect(Peer& from, Packet packet);

    Client& client_;
    Rank rank_;
    Traffic traffic_;
    PeerTable peers_;
    Backlog backlog_;

    std::vector<Rank> local_peers_;
    link::shm::Endpoint endpoint_;
    InterJobSegments segments_;

    RailSet rails_;
    ReliableStream stream_;
    BulkTransfers bulk_;
    BulkSender bulk_sender_;
    BulkReceiver bulk_receiver_;
    Rma rma_;
    PathMonitor monitor_;
};

} // namespace moor::channel
