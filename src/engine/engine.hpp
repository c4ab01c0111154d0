// Two-sided messaging for one process: sends, receives, probes, and the progress that completes them.
#pragma once

#include "channel/channel.hpp"
#include "engine/deferred_sends.hpp"
#include "engine/matcher.hpp"
#include "engine/protocol.hpp"
#include "engine/waiter.hpp"
#include "link/fault.hpp"
#include "util/copy.hpp"

#include <optional>
#include <string_view>
#include <unordered_map>

namespace moor::engine {

// What a thread is waiting for. With neither pointer, it may be any transfer that is under way.
struct WaitState {
    enum class Mode : std::uint8_t { blocked, polling, finalizing };

    const Transfer* transfer = nullptr;
    const Envelope* probe = nullptr;
    Mode mode = Mode::blocked;
};

// What an engine needs from the job around it.
class RuntimeHooks {
public:
    virtual NodeId node_of(PeerId peer) const = 0;

    // Traffic to this peer is stuck: have the path tested.
    virtual void report_stalled_path(PeerId peer, bool has_worked) = 0;

    // Throws if the job cannot go on.
    virtual void check_alive() = 0;

    // Called a few times a second while nothing happens. Both may sever the engine.
    virtual void report_wait(const WaitState&, Instant) {}
    virtual void report_fault(const link::Fault&) {}

    // Ends the job.
    [[noreturn]] virtual void fail_job(std::string_view reason) = 0;

    // Ends it at once, for an error that is certainly this process's own.
    virtual void abort_job(std::string_view reason) { fail_job(reason); }

protected:
    ~RuntimeHooks() = default;
};

struct Tuning {
    Bytes unexpected_limit = 24 * MiB;
    int max_rts_in_pause = 128;    // to each receiver; later sends are withheld
    long min_record_budget = 4096; // see seeking.cpp
    bool single_copy = true;
    int ranks_on_node = 1;
    bool use_cells = false; // see link/shm/cells.hpp; if not, it warms rings
};

using RemoteKey = channel::RemoteKey;
using RmaOp = link::RmaOp;

class Engine final : public channel::Client {
public:
    Engine(channel::Setup setup, RuntimeHooks& surroundings, const Tuning& tuning);
    ~Engine();

    PeerId self() const { return self_; }
    NodeId node_of(PeerId peer) const { return surroundings_.node_of(peer); }
    const channel::JobTable& jobs() const { return channel_.jobs(); }

    bool is_foreign(PeerId peer) const { return channel_.is_foreign(peer); } // of another job
    bool shares_memory_with(PeerId peer) const { return channel_.shares_memory_with(peer); }
    int local_rank() { return channel_.shm_endpoint().local_rank(); }

    // The first `max_listed_cpus` CPUs of a local peer in this job. Empty for any other peer.
    static constexpr std::size_t max_listed_cpus = link::shm::CpuList::longest;
    std::span<const std::uint16_t> cpus_of(PeerId peer) const { return channel_.cpus_of(peer); }

    // The provider's own RMA.
    bool can_rma(PeerId peer) { return channel_.can_rma(channel_.peer(peer)); }
    bool is_current(PeerId peer, const RemoteKey& key)
    {
        return key.generation == channel_.peer(peer).conversation.epoch;
    }

    RemoteKey export_memory(PeerId to, const void* name, std::span<std::byte> memory)
    {
        return channel_.export_memory(channel_.peer(to), name, memory);
    }

    void revoke_memory(const void* name) { channel_.revoke_memory(name); }

    // Acknowledges all that has arrived, at the next progress, for peers that may exit with no fence.
    void send_acks() { channel_.send_acks(); }

    // For the runtime alone, which connects other jobs and finalizes.
    channel::Channel& channel() { return channel_; }
    Waiter& waiter() { return waiter_; }

    Context world_context() const;
    Context new_context();

    // Sends a small standard-mode message at once, if it can. If so, there is nothing to wait for.
    bool try_send(PeerId to, const Envelope& envelope, const datatype::Buffer& buffer)
    {
        channel::Peer& peer = channel_.peer(to);
        const Bytes size = Bytes{sizeof envelope} + buffer.size;
        if (size > peer.max_copied || peer.credit.allowance <= 0 || !peer.backlog.empty()) [[unlikely]] {
            return false;
        }
        return send_eager(peer, envelope, buffer);
    }

    // Any of these may finish the transfer before it returns.
    void start_send(Transfer& send, PeerId to, const Envelope& envelope, const datatype::Buffer& buffer,
                    SendMode mode = SendMode::standard);

    void start_receive(Transfer& receive, const Envelope& pattern, const datatype::Buffer& buffer)
    {
        receive.done = false;
        receive.buffer = buffer;
        if (UnexpectedMessage* message = matcher_.find_message(pattern)) {
            matcher_.remove(*message);
            receive_stored(receive, *message);
            return;
        }
        receive.stage = Transfer::Stage::posted;
        receive.envelope = pattern;
        matcher_.post(receive);
        if (!holders_.empty()) [[unlikely]] {
            seek_for(receive);
        }
    }

    // Does the work of a blocking send and receive with one peer, which must be doing the same, and gives the
    // size that the peer sent. If it gives none, the caller must send and receive.
    std::optional<Bytes> try_pair_exchange(PeerId with, const Envelope& pattern, const datatype::Buffer& ours,
                                           const datatype::Buffer& theirs);

    // See Channel::access. The size in the status is 0 if it was broken off.
    bool try_rma(Transfer& transfer, PeerId peer, const link::RmaOp& access);

    // Receives, and frees, a message that `claim` gave.
    void start_receive(Transfer& receive, UnexpectedMessage& claimed, const datatype::Buffer& buffer);

    // Neither makes progress, and a later call may find what this one has sent for. A claimed message can
    // match nothing else.
    std::optional<Status> probe(const Envelope& pattern);
    UnexpectedMessage* matched_probe(const Envelope& pattern);

    // The transfer still has to be waited for. Its outcome then tells whether it was cancelled in time.
    void cancel(Transfer& transfer);

    void finish(Request& request)
    {
        if (request.on_done == nullptr) {
            request.done = true;
        } else {
            finished_.push_back(request);
        }
    }

    // Moves everything along once, and tells whether anything happened.
    bool progress();

    // The same for a thread of the library's own, which must not run the program's code, such as an operator
    // in a nonblocking reduction. It leaves a severance for the program's next call to meet.
    bool progress_internal();

    // Progress for calls that test rather than wait. Programs spin on those, so it also gives way on a
    // crowded node and keeps an eye on the job.
    void poll();

    // Makes progress until `is_done()`. Other threads get their turn meanwhile.
    template <class Condition>
    void wait_until(Condition is_done, const Transfer* transfer = nullptr, const Envelope* probe = nullptr)
    {
        Waiter::Wait wait;
        while (!is_done()) {
            if (progress()) {
                waiter_.note_progress(wait);
            } else if (!waiter_.spin(wait)) {
                rest(wait, transfer, probe);
            } else if (last_addressee_ != nullptr) [[unlikely]] {
                warm_ring();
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

    // From now on nothing moves, and whatever would have to wait or send throws a Severance.
    void fail_network(std::string reason);
    bool has_network_failed() const { return is_severed_; }

    // Call it between a Severance and the program's next step, since a card may still be filling a buffer.
    void close_links() { channel_.close_links(); }

    // The receives that have not matched, latest first, and then every rendezvous.
    std::vector<const Transfer*> pending_transfers() const;

    // Waits until nothing is queued for sending.
    void flush_backlog();

    // Also waits until no rendezvous is under way, even of a request that was freed.
    void finish_sends();

    // Also waits until peers across the network have acknowledged everything. They must keep polling.
    void drain();

    const channel::Traffic& traffic() const { return channel_.traffic(); }
    const Matcher& matcher() const { return matcher_; }
    Bytes unexpected_bytes() const { return unexpected_bytes_; }
    Duration time_asleep() const { return waiter_.time_asleep(); }

    bool on_packet(channel::Peer& from, channel::Kind kind, channel::Packet packet) override;

private:
    // What an unexpected message costs its receiver beyond its data, with its share of tables and aliases.
    static constexpr Bytes message_overhead = 2 * sizeof(UnexpectedMessage);

    bool send_eager(channel::Peer& to, const Envelope& envelope, const datatype::Buffer& buffer)
    {
        const auto fill = [&](std::byte* room) {
            std::memcpy(room, &envelope, sizeof envelope);
            if (buffer.is_contiguous()) [[likely]] {
                copy_bytes(room + sizeof envelope, buffer.address, buffer.size);
            } else {
                datatype::pack(buffer, 0, room + sizeof envelope, buffer.size);
            }
        };
        if (!channel_.try_send_ahead(to, protocol::eager, Bytes{sizeof envelope} + buffer.size, fill)) {
            return false;
        }
        to.credit.allowance -= buffer.size + message_overhead;
        if (Bytes{sizeof envelope} + buffer.size > link::shm::cache_line - link::shm::Slot::prefix) {
            expect_another(to, Bytes{sizeof envelope} + buffer.size);
        }
        return true;
    }

    // The next wait prepares a neighbour's ring for a message like this one.
    void expect_another(channel::Peer& to, Bytes size)
    {
        last_addressee_ = tuning_.use_cells ? nullptr : &to;
        last_size_ = size;
    }

    // engine.cpp: arrivals and progress
    bool move_packets();
    bool on_eager(channel::Peer& from, channel::Packet packet);
    void deliver(Transfer& receive, const Envelope& envelope, channel::Packet data);
    void rest(Waiter::Wait& wait, const Transfer* transfer, const Envelope* probe);
    void look_around(Instant now, const WaitState& focus);

    // bad_buffers.cpp
    [[gnu::cold]] void check_buffers() override;

    // trouble.cpp
    void on_fault(const std::exception& fault) override;
    [[noreturn, gnu::cold]] void throw_severance();

    void require_unsevered()
    {
        if (is_severed_) [[unlikely]] {
            close_links();
            throw_severance();
        }
    }

    // unexpected.cpp
    void store(const UnexpectedMessage& header, channel::Packet data);
    void receive_stored(Transfer& receive, UnexpectedMessage& message);
    void discard(UnexpectedMessage& message);
    void discard_all();
    void set_pause(channel::Peer& sender, bool is_paused);
    void resume_if_relieved();
    bool has_parted(const channel::Peer& peer) const;
    bool may_be_withheld() const { return !holders_.empty() || ahead_.message_count() != 0; }

    // seeking.cpp
    [[gnu::noinline]] void on_holding(channel::Peer& from, const protocol::Holding& holding);
    [[gnu::noinline]] void on_ahead(const UnexpectedMessage& message);
    [[gnu::noinline]] void on_turn(channel::Peer& from, const protocol::Rts& offer);
    [[gnu::noinline]] void seek_for(const Transfer& receive);
    [[gnu::noinline]] UnexpectedMessage* seek(const Envelope& pattern);
    void list_patterns();
    void renew_pauses_if_due();
    void serve_receives(Holder& holder, int tag);
    void want(Holder& holder, int tag);
    Holder* note_answer(const channel::Peer& from, const Envelope& wanted);
    UnexpectedMessage* find_ahead(const Envelope& pattern);
    std::unique_ptr<UnexpectedMessage> take_ahead(UnexpectedMessage* message);

    // withholding.cpp
    [[gnu::noinline]] void on_flow(channel::Peer& from, const protocol::Flow& flow);
    [[gnu::noinline]] void on_want(channel::Peer& from, const Envelope& wanted);
    [[gnu::noinline]] bool withhold(Transfer& send);
    void offer_from(Hold& hold, Transfer& send, channel::Kind kind);
    void give_turn(Hold& hold);
    [[gnu::noinline]] bool empty_hold(channel::Peer& to, const Transfer& porter);
    [[gnu::noinline]] void leave_hold(Transfer& send);

    // sending.cpp
    static protocol::Rts offer_of(const Transfer& send);
    static bool must_poll_first(channel::Peer& to);
    bool on_room(channel::Peer& to, channel::Outgoing& item) override;
    bool dispatch(Transfer& send);
    bool send_first_packet(Transfer& send);
    bool lend(Transfer& send);
    bool send_data(Transfer& send);
    void on_ask(channel::Peer& from, const protocol::Cts& ask);

    // neighbours.cpp
    bool may_work_with(const channel::Peer& peer) const;
    bool may_push(const Transfer& send) const;
    bool may_stream(const Transfer& send) const;
    void push(const Transfer& send);
    void warm_ring();
    void on_piece(channel::Peer& from, channel::Packet piece);
    void read_from_neighbour(Transfer& receive, bool is_polling);
    void read_in_halves(Transfer& receive);
    void read_rest(Transfer& receive, Bytes offset);
    void fall_back_to_packets(Transfer& receive);
    void invite_help(Transfer& receive, Bytes offset);
    void settle_help(Transfer& receive, Bytes offset, bool has_front);
    void on_help(channel::Peer& from, const protocol::Help& help);
    void on_helped(channel::Peer& from, const protocol::Helped& helped);

    // rendezvous.cpp
    enum class Arrival : std::uint8_t { earlier, now, now_with_pieces }; // of an offer
    bool on_control(channel::Peer& from, channel::Kind kind, channel::Packet packet);
    void on_offer(channel::Peer& from, channel::Packet packet, Arrival arrival);
    void match_or_store(const UnexpectedMessage& message, channel::Packet data, Arrival arrival);
    void on_retract(channel::Peer& from, const protocol::Rts& offer);
    void on_data(channel::Peer& from, channel::Packet packet);
    void on_bulk_done(void* owner, Bytes size) override;
    void accept(Transfer& receive, const UnexpectedMessage& message, channel::Packet data, Arrival arrival);
    void ask_for_piece(Transfer& receive, bool may_use_bulk);
    void give_ticket(Transfer& transfer);
    Transfer& holder_of(std::uint64_t ticket, const channel::Peer& peer);
    void conclude_taken(Transfer& receive);
    void conclude(Transfer& transfer);

    template <class Header>
    void tell(channel::Peer& to, channel::Kind kind, const Header& header)
    {
        channel_.send(to, kind, std::as_bytes(std::span(&header, 1)));
    }

    RuntimeHooks& surroundings_;
    Tuning tuning_;
    PeerId self_;
    bool is_severed_ = false;
    std::unordered_map<std::uint64_t, Transfer*> tickets_; // before the channel, which may check buffers
    Holds holds_; // before the channel, whose backlogs have their porters
    channel::Channel channel_;
    Matcher matcher_;
    Waiter waiter_;
    List<Request, Request> finished_; // whose on_done is still to be called

    std::uint64_t next_ticket_;
    std::uint64_t next_serial_ = Context::subcontexts;

    Bytes unexpected_bytes_ = 0;
    std::vector<channel::Peer*> paused_;
    std::uint64_t flow_changes_ = 0;
    Holders holders_;
    std::set<Envelope> patterns_; // while there are holders: of every posted receive, and of some former ones
    long room_for_records_ = 0;   // how many more patterns, wants and holders, before the pauses are renewed
    Matcher ahead_; // only messages, which came out of their turn and are not counted as unexpected

    unsigned fruitless_polls_ = 0;
    Instant next_look_around_ = {};
    std::string severance_;

    // Receives from neighbours: those whose pieces are coming, and one that is still to be read.
    List<channel::Outgoing, channel::Outgoing> pushed_;
    Transfer* held_ = nullptr;

    std::uint64_t latest_stream_ = 0; // the ticket of the send that counts on the cells
    channel::Peer* last_addressee_ = nullptr;
    Bytes last_size_ = 0;
};

} // namespace moor::engine
