// Two-sided messaging for one process: sends, receives, probes, and the progress that completes them.
//
// Engine sends and receives eager messages itself, and hands every other packet to one of its parts:
//
//   Matcher                   posted receives and unexpected messages
//   RequestTable              request ids, and completion
//   LongEager                 eager messages of several packets
//   Rendezvous                large messages: RTS, CTS and FIN
//   ShmRendezvous             their data between local peers: push, cells and CMA
//   DeviceRendezvous          their data in device memory: IPC, or pieces through the host
//   FlowSender, FlowReceiver  the bound on unexpected messages
//   Waiter                    spinning, yielding and sleeping
#pragma once

#include "channel/channel.hpp"
#include "engine/device_rendezvous.hpp"
#include "engine/flow_control.hpp"
#include "engine/long_eager.hpp"
#include "engine/shm_rendezvous.hpp"
#include "util/copy.hpp"

#include <deque>
#include <optional>
#include <string>

namespace moor::engine {

using RemoteKey = channel::RemoteKey;
using RemoteAddress = link::RemoteAddress;
using RmaOp = channel::RmaOp;
using AtomicKind = link::AtomicKind;
using AtomicOp = link::AtomicOp;

enum class InternalProgress : std::uint8_t {
    none,
    moved,  // packets or data
    served, // and a window or a file has acted on one
};

class Engine final : public channel::Client {
public:
    Engine(channel::Setup setup, RuntimeHooks& hooks, const Tuning& tuning);
    ~Engine();

    // Processes and contexts

    PeerId self() const { return self_; }
    NodeId node_of(PeerId peer) const { return hooks_.node_of(peer); }
    const channel::JobTable& jobs() const { return channel_.jobs(); }
    bool is_foreign(PeerId peer) const { return channel_.is_foreign(peer); } // of another job
    bool shares_memory_with(PeerId peer) const { return channel_.shares_memory_with(peer); }
    int local_rank() { return channel_.shm_endpoint().local_rank(); }

    // The first `max_listed_cpus` CPUs of a local peer in this job. Empty for any other peer.
    static constexpr std::size_t max_listed_cpus = link::shm::CpuList::longest;
    std::span<const std::uint16_t> cpus_of(PeerId peer) const { return channel_.cpus_of(peer); }

    Context world_context() const;
    Context new_context();

    // Sends and receives

    // Sends a small standard-mode message at once, if it can. If so, there is nothing to wait for.
    bool try_send(PeerId to, const Envelope& envelope, const datatype::Buffer& buffer)
    {
        Peer& peer = peer_of(to);
        const Bytes size = Bytes{sizeof envelope} + buffer.size;
        if (size > peer.max_copied || peer.credit.is_spent() || !peer.backlog.empty()) [[unlikely]] {
            return false;
        }
        return try_send_eager(peer, envelope, buffer);
    }

    // A start_ function may complete the transfer before it returns.
    void start_send(Transfer& send, PeerId to, const Envelope& envelope, const datatype::Buffer& buffer,
                    SendMode mode = SendMode::standard);

    void start_receive(Transfer& receive, const Envelope& pattern, const datatype::Buffer& buffer)
    {
        receive.done = false;
        receive.buffer = buffer;
        if (UnexpectedMessage* message = matcher_.find_message(pattern)) {
            matcher_.remove(*message);
            receive_unexpected(receive, *message);
            return;
        }
        receive.stage = Transfer::Stage::posted;
        receive.envelope = pattern;
        matcher_.post(receive);
        if (flow_receiver_.has_remote_queues()) [[unlikely]] {
            flow_receiver_.on_posted(receive);
        }
    }

    // Receives, and frees, a message that `matched_probe` has returned.
    void start_receive(Transfer& receive, UnexpectedMessage& message, const datatype::Buffer& buffer);

    // Neither makes progress. Both may ask senders for deferred messages, which a later call then finds. The
    // second removes its message from matching.
    std::optional<Status> probe(const Envelope& pattern);
    UnexpectedMessage* matched_probe(const Envelope& pattern);

    // Does the work of a blocking send and receive with one peer, which must be doing the same, and returns
    // the size that the peer sent. If it returns nothing, the caller must send and receive.
    std::optional<Bytes> try_pair_exchange(PeerId with, const Envelope& pattern, const datatype::Buffer& ours,
                                           const datatype::Buffer& theirs);

    // The transfer still has to be waited for. Its outcome then tells whether it was cancelled in time.
    void cancel(Transfer& transfer);

    void finish(Request& request) { requests_.finish(request); }

    // The provider's own RMA; see channel/rma.hpp

    bool can_rma(PeerId peer) { return channel_.rma().is_usable(peer_of(peer)); }
    bool is_current(PeerId peer, const RemoteKey& key)
    {
        return channel::Rma::is_current(peer_of(peer), key);
    }

    RemoteKey export_memory(PeerId to, const void* name, std::span<std::byte> memory)
    {
        return channel_.rma().export_memory(peer_of(to), name, memory);
    }

    void revoke_memory(const void* name) { channel_.rma().revoke_memory(name); }

    // The size in the status is 0 if a repair has aborted the operation.
    bool try_rma(Transfer& transfer, PeerId peer, const RmaOp& op);
    bool try_rma(Transfer& transfer, PeerId peer, const AtomicOp& op);

    bool has_atomic(AtomicKind kind) const { return channel_.rma().has_atomic(kind); }

    std::optional<RemoteAddress> export_for_atomics(const void* name, std::span<std::byte> memory)
    {
        return channel_.rma().export_for_atomics(name, memory);
    }

    void watch_atomics(Transfer& watch);
    void end_watch(Transfer& watch) { channel_.rma().end_watch(&watch); }

    // Progress

    // Polls everything once, and tells whether anything happened.
    bool progress();

    // The same for the progress thread, which must not run the program's code, such as an operator in a
    // nonblocking reduction. It leaves a NetworkFailure for the program's next call to throw.
    InternalProgress progress_internal();

    // Progress for calls that test rather than wait. Programs spin on those, so it also yields on an
    // oversubscribed node, and checks the job's health.
    void poll();

    // See channel::Channel. Any thread may call these two, without the lock.
    Instant next_path_check() const { return channel_.next_path_check(); }
    void request_path_check() { channel_.request_path_check(); }

    // For a loop that calls `progress` itself. The progress thread may have ended, as the process exits.
    void request_due_path_check(Instant now);

    // Makes progress until `is_done()`. Other threads can take the lock meanwhile.
    template <class Condition>
    void wait_until(Condition is_done, const Transfer* transfer = nullptr, const Envelope* probe = nullptr)
    {
        Waiter::Wait wait;
        while (!is_done()) {
            if (progress()) {
                wait.note_progress();
            } else if (!waiter_.spin(wait)) {
                idle(wait, transfer, probe);
            } else if (prefetcher_.has_work()) [[unlikely]] {
                prefetcher_.step();
            }
        }
    }

    void wait(const Request& request)
    {
        wait_until([&] { return request.done; });
    }

    void wait(const Transfer& transfer)
    {
        wait_until([&] { return transfer.done; }, &transfer);
    }

    // Waits until nothing is queued for sending.
    void flush_backlog();

    // Also waits until no rendezvous is under way, even of a request that was freed. It then lets go of
    // the peers' device memory.
    void finish_sends();

    // Also waits until peers across the network have acknowledged everything. They must keep polling.
    void drain();

    // Acknowledges all that has arrived, at the next progress, for peers that may exit with no fence.
    void send_acks() { channel_.send_acks(); }

    // Failure

    // From now on nothing moves, and whatever would have to wait or send throws a NetworkFailure.
    void fail_network(std::string reason);
    bool has_network_failed() const { return has_network_failed_; }

    // Call it between a NetworkFailure and the return to the program, since a NIC may still be writing to a
    // buffer.
    void close_links() { channel_.close_links(); }

    // Inspection

    // The receives that have not matched, latest first, and then every rendezvous.
    std::vector<const Transfer*> pending_transfers() const;

    const channel::Traffic& traffic() const { return channel_.traffic(); }
    const Matcher& matcher() const { return matcher_; }
    Bytes unexpected_bytes() const { return flow_receiver_.unexpected_bytes(); }
    Duration time_asleep() const { return waiter_.time_asleep(); }

    // For the runtime, which connects other jobs and finalizes, and for the progress thread.
    channel::Channel& channel() { return channel_; }
    Waiter& waiter() { return waiter_; }

    // For the channel alone.
    channel::PollAction on_packet(channel::Peer& from, channel::Kind kind, channel::Packet packet) override;

private:
    channel::Peer& create_peer() override { return peers_.emplace_back(); }
    channel::PollAction on_network_packet(channel::Peer& sender, channel::Kind kind,
                                          channel::Packet packet) override;
    channel::SendResult send_pending(channel::Peer& to, channel::PendingSend& item) override;
    void on_bulk_done(void* owner, Bytes size) override;
    void on_bulk_data(void* owner, Bytes offset, channel::Packet data) override;
    void on_fault(const std::exception& fault) override;
    void check_buffers() override;
    Instant now() const override { return hooks_.now(); }
    void on_stalled(const channel::Peer& peer) override;

    Peer& peer_of(PeerId id) { return static_cast<Peer&>(channel_.peer(id)); }

    // Writes an eager packet. `head` is an envelope or a tag.
    static void write_eager(std::byte* room, const auto& head, const datatype::Buffer& buffer)
    {
        std::memcpy(room, &head, sizeof head);
        if (buffer.is_plain()) [[likely]] {
            copy_bytes(room + sizeof head, buffer.address, buffer.size);
        } else {
            datatype::pack(buffer, 0, room + sizeof head, buffer.size);
        }
    }

    bool try_send_eager(Peer& to, const Envelope& envelope, const datatype::Buffer& buffer)
    {
        if (!to.is_local()) [[unlikely]] {
            return try_send_remote(to, envelope, buffer);
        }
        const auto fill = [&](std::byte* room) { write_eager(room, envelope, buffer); };
        if (!channel_.try_send(to, protocol::eager, Bytes{sizeof envelope} + buffer.size, fill)) {
            return false;
        }
        to.credit.charge_eager(buffer.size);
        if (Bytes{sizeof envelope} + buffer.size > link::shm::cache_line - link::shm::Slot::prefix) {
            prefetcher_.on_sent(to, Bytes{sizeof envelope} + buffer.size);
        }
        return true;
    }

    [[gnu::noinline]] bool try_send_remote(Peer& to, Envelope envelope, datatype::Buffer buffer);
    [[gnu::noinline]] bool try_send_and_bind(Peer& to, const Envelope& envelope,
                                             const datatype::Buffer& buffer);
    bool try_start(Transfer& send);
    bool try_send_first_packet(Transfer& send);
    bool try_send_zcopy(Transfer& send);

    channel::PollAction on_eager(Peer& from, const Envelope& envelope, channel::Packet data);
    channel::PollAction on_other_network_packet(Peer& from, channel::Kind kind, channel::Packet packet);
    channel::PollAction on_control(Peer& from, channel::Kind kind, channel::Packet packet);
    channel::PollAction poll_action() const;
    void receive_unexpected(Transfer& receive, UnexpectedMessage& message);

    bool poll_channel();
    [[gnu::noinline]] bool poll_devices();
    void idle(Waiter::Wait& wait, const Transfer* transfer, const Envelope* probe);
    void check_health(Instant now, const WaitState& state);

    [[noreturn, gnu::cold]] void throw_network_failure();

    void require_network()
    {
        if (has_network_failed_) [[unlikely]] {
            close_links();
            throw_network_failure();
        }
    }

    RuntimeHooks& hooks_;
    PeerId self_;
    bool has_network_failed_ = false;

    // These precede the channel, which points to the peers.
    std::deque<Peer> peers_;
    DeferredSends deferred_;
    RequestTable requests_;

    channel::Channel channel_;
    Matcher matcher_;
    Waiter waiter_;
    RingPrefetcher prefetcher_;
    Rendezvous rendezvous_;
    ShmRendezvous shm_rendezvous_;
    DeviceRendezvous device_rendezvous_;
    FlowSender flow_sender_;
    FlowReceiver flow_receiver_;
    LongEager long_eager_;

    std::uint64_t next_context_serial_ = Context::subcontexts;
    unsigned idle_polls_ = 0;
    Instant next_health_check_ = {};
    Instant next_buffer_check_ = {};
    std::string failure_reason_;
};

} // namespace moor::engine
