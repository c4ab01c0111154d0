// Engine: construction, progress, and the dispatch of each packet that arrives.
#include "engine/engine.hpp"

#include "engine/bad_buffers.hpp"
#include "engine/eager.hpp"
#include "engine/network_failure.hpp"

namespace moor::engine {
namespace {

constexpr Duration health_check_interval = std::chrono::milliseconds(250);
constexpr unsigned polls_per_clock_reading = 1024;

} // namespace

Engine::Engine(channel::Setup setup, RuntimeHooks& hooks, const Tuning& tuning)
    : hooks_(hooks),
      self_(PeerId(setup.rank)),
      requests_(deferred_),
      channel_(std::move(setup), *this),
      waiter_(channel_, tuning),
      prefetcher_(!tuning.use_cells),
      rendezvous_(channel_, requests_, shm_rendezvous_, device_rendezvous_),
      shm_rendezvous_(self_, tuning, channel_, requests_, rendezvous_, waiter_, prefetcher_, hooks),
      device_rendezvous_(*this, channel_, requests_, rendezvous_, waiter_, hooks),
      flow_sender_(tuning, channel_, requests_, rendezvous_, deferred_),
      flow_receiver_(tuning, channel_, matcher_, rendezvous_),
      long_eager_(channel_, matcher_, requests_, rendezvous_, flow_receiver_)
{
    if (tuning.use_cells) {
        channel_.enable_cells();
    }
}

Engine::~Engine() = default;

Context Engine::world_context() const
{
    return {static_cast<std::uint64_t>(jobs().own_job().id), 0};
}

Context Engine::new_context()
{
    const std::uint64_t serial = next_context_serial_;
    next_context_serial_ += Context::subcontexts;
    return {world_context().origin + static_cast<std::uint64_t>(self_), serial};
}

bool Engine::try_rma(Transfer& transfer, PeerId peer, const RmaOp& op)
{
    require_network();
    transfer.done = false;
    transfer.stage = Transfer::Stage::rma;
    transfer.buffer = datatype::plain_bytes(op.memory.data(), std::ssize(op.memory));
    transfer.is_get = op.direction == RmaOp::Direction::read;
    return channel_.rma().try_start(peer_of(peer), op, &transfer);
}

bool Engine::try_rma(Transfer& transfer, PeerId peer, const AtomicOp& op)
{
    require_network();
    transfer.done = false;
    transfer.stage = Transfer::Stage::rma;
    transfer.buffer = datatype::plain_bytes(op.old_value, op.kind.size);
    transfer.is_get = true;
    return channel_.rma().try_start(peer_of(peer), op, &transfer);
}

void Engine::watch_atomics(Transfer& watch)
{
    watch.done = false;
    watch.stage = Transfer::Stage::rma;
    channel_.rma().watch_atomics(&watch);
}

void Engine::on_bulk_done(void* owner, Bytes size)
{
    waiter_.on_delivery();
    Transfer& transfer = *static_cast<Transfer*>(owner);
    if (transfer.stage == Transfer::Stage::rma) {
        transfer.status.size = size;
        finish(transfer);
    } else {
        rendezvous_.on_bulk_done(transfer, size);
    }
}

void Engine::on_bulk_data(void* owner, Bytes offset, channel::Packet data)
{
    datatype::unpack(static_cast<Transfer*>(owner)->buffer, offset, data.data(), std::ssize(data));
}

// With no receive posted, the next packet is better left in its ring or link than copied as unexpected.
inline channel::PollAction Engine::poll_action() const
{
    return matcher_.has_receives() ? channel::PollAction::proceed : channel::PollAction::stop;
}

inline channel::PollAction Engine::on_eager(Peer& from, const Envelope& envelope, channel::Packet data)
{
    if (Transfer* receive = matcher_.take_receive(envelope)) [[likely]] {
        deliver_eager(requests_, *receive, envelope, data);
        return poll_action();
    }
    UnexpectedMessage message;
    message.envelope = envelope;
    message.peer = &from;
    message.size = std::ssize(data);
    message.has_data = true;
    flow_receiver_.store(message, data);
    return channel::PollAction::proceed;
}

channel::PollAction Engine::on_packet(channel::Peer& from, channel::Kind kind, channel::Packet packet)
{
    waiter_.on_delivery();
    if (kind == protocol::eager) [[likely]] {
        const auto envelope = channel::payload_as<Envelope>(packet);
        return on_eager(static_cast<Peer&>(from), envelope, packet.subspan(sizeof envelope));
    }
    return on_control(static_cast<Peer&>(from), kind, packet);
}

[[gnu::flatten]] channel::PollAction Engine::on_network_packet(channel::Peer& sender, channel::Kind kind,
                                                               channel::Packet packet)
{
    Peer& from = static_cast<Peer&>(sender);
    const std::uint32_t slot = static_cast<std::uint32_t>(kind) - protocol::first_eager_short;
    if (slot >= EnvelopeSlots::count) {
        return on_other_network_packet(from, kind, packet);
    }
    waiter_.on_delivery();
    const int tag = channel::payload_as<int>(packet);
    return on_eager(from, from.received_envelopes.expand(slot, tag), packet.subspan(sizeof tag));
}

[[gnu::noinline]] channel::PollAction Engine::on_other_network_packet(Peer& from, channel::Kind kind,
                                                                      channel::Packet packet)
{
    if (kind != protocol::eager_bind) {
        return on_packet(from, kind, packet);
    }
    from.received_envelopes.bind(channel::payload_as<Envelope>(packet));
    return on_packet(from, protocol::eager, packet);
}

[[gnu::noinline]] channel::PollAction Engine::on_control(Peer& from, channel::Kind kind,
                                                         channel::Packet packet)
{
    using channel::payload_as;
    bool has_finished_eager = false;
    if (kind == protocol::data &&
        payload_as<protocol::Data>(packet).receiver_id != protocol::continues_eager) {
        rendezvous_.on_data(from, packet);
    } else if (kind == protocol::data) {
        has_finished_eager = long_eager_.on_data(from, packet.subspan(sizeof(protocol::Data)));
    } else if (kind == protocol::eager_first) {
        has_finished_eager = long_eager_.on_first(from, packet);
    } else if (kind == protocol::push_data) {
        shm_rendezvous_.on_push_data(from, packet);
    } else if (kind == protocol::rts || kind == protocol::rts_push) {
        const UnexpectedMessage message = Rendezvous::parse_rts(from, packet);
        flow_receiver_.match_or_store(message, packet.subspan(sizeof(protocol::Rts)),
                                      kind == protocol::rts ? Arrival::now : Arrival::pushed);
    } else if (kind == protocol::cts) {
        rendezvous_.on_cts(from, payload_as<protocol::Cts>(packet));
    } else if (kind == protocol::fin || kind == protocol::cancel_ack) {
        const Outcome outcome = kind == protocol::fin ? Outcome::success : Outcome::cancelled;
        if (rendezvous_.on_reply(from, payload_as<protocol::Reply>(packet), outcome)) {
            return poll_action(); // so that a pushed reply to a blocking send finds its receive posted
        }
    } else if (kind == protocol::cma_write_request) {
        shm_rendezvous_.on_write_request(from, payload_as<protocol::CmaWriteRequest>(packet));
    } else if (kind == protocol::cma_write_done) {
        shm_rendezvous_.on_write_done(from, payload_as<protocol::CmaWriteDone>(packet));
    } else if (kind == protocol::device_cts) {
        device_rendezvous_.on_cts(from, packet);
    } else if (kind == protocol::device_reply) {
        device_rendezvous_.on_reply(from, payload_as<protocol::DeviceReply>(packet));
    } else if (kind == protocol::forget) {
        device_rendezvous_.on_forget(from, payload_as<protocol::Forget>(packet));
    } else if (kind == protocol::cancel) {
        flow_receiver_.on_cancel(from, payload_as<protocol::Rts>(packet));
    } else if (kind == protocol::flow) {
        flow_sender_.on_flow(from, payload_as<protocol::Flow>(packet));
    } else if (kind == protocol::deferring) {
        flow_receiver_.on_deferring(from, payload_as<protocol::Deferring>(packet));
    } else if (kind == protocol::tag_query) {
        flow_sender_.on_tag_query(from, payload_as<Envelope>(packet));
    } else if (kind == protocol::rts_ahead) {
        const UnexpectedMessage message = Rendezvous::parse_rts(from, packet);
        flow_receiver_.on_rts_ahead(message, packet.subspan(sizeof(protocol::Rts)));
    } else if (kind == protocol::in_order) {
        flow_receiver_.on_in_order(from, payload_as<protocol::Rts>(packet));
    } else if (kind == protocol::cma_failed) {
        abort_on_bad_buffer(requests_, channel_, hooks_);
    } else {
        fail("a peer sent a packet of unknown kind {}", static_cast<int>(kind));
    }
    return has_finished_eager ? poll_action() : channel::PollAction::proceed;
}

bool Engine::poll_channel()
{
    require_network();
    try {
        const bool any = channel_.poll(*this);
        shm_rendezvous_.end_poll();
        return any;
    } catch (const std::exception& error) {
        on_fault(error);
    }
    __builtin_unreachable();
}

bool Engine::poll_devices()
{
    try {
        return device_rendezvous_.poll();
    } catch (const std::exception& error) {
        on_fault(error);
    }
    __builtin_unreachable();
}

[[gnu::flatten]] bool Engine::progress()
{
    bool any = poll_channel();
    if (device_rendezvous_.needs_polling()) [[unlikely]] {
        any |= poll_devices();
    }
    if (requests_.has_callbacks()) [[unlikely]] {
        requests_.run_callbacks();
        any = true;
    }
    if (any) {
        waiter_.on_progress();
    }
    return any;
}

InternalProgress Engine::progress_internal()
{
    try {
        bool any = !has_network_failed_ && poll_channel();
        any |= !has_network_failed_ && device_rendezvous_.needs_polling() && poll_devices();
        if (!has_network_failed_ && requests_.run_internal_callbacks()) {
            return InternalProgress::served;
        }
        return any ? InternalProgress::moved : InternalProgress::none;
    } catch (const NetworkFailure&) {
        return InternalProgress::none;
    }
}

void Engine::poll()
{
    if (progress()) {
        return;
    }
    if (++idle_polls_ % polls_per_clock_reading == 0) {
        const Instant now = Clock::now();
        request_due_path_check(now);
        check_health(now, {.mode = WaitState::Mode::polling});
    }
    waiter_.yield_if_contended();
}

void Engine::request_due_path_check(Instant now)
{
    if (now >= next_path_check() && channel_.uses_network()) {
        request_path_check();
    }
}

void Engine::idle(Waiter::Wait& wait, const Transfer* transfer, const Envelope* probe)
{
    const Instant now = Clock::now();
    request_due_path_check(now);
    check_health(now, {transfer, probe});
    waiter_.pause(wait, now);
}

void Engine::check_health(Instant now, const WaitState& state)
{
    if (now < next_health_check_ || has_network_failed_) {
        return;
    }
    next_health_check_ = now + health_check_interval;
    try {
        hooks_.check_alive();
        hooks_.report_wait(state, now);
    } catch (const std::exception& error) {
        on_fault(error);
    }
}

void Engine::flush_backlog()
{
    wait_until([&] { return !channel_.has_backlog(); });
}

void Engine::finish_sends()
{
    wait_until(
        [&] { return requests_.is_idle() && !shm_rendezvous_.expects_push() && !channel_.has_backlog(); });
    device_rendezvous_.close_mappings();
}

void Engine::drain()
{
    finish_sends();
    wait_until([&] { return channel_.try_drain(); });
}

} // namespace moor::engine
