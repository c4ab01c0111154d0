// Progress, and the arrival of small messages.
#include "engine/engine.hpp"

#include "engine/network_failure.hpp"
#include "util/error.hpp"

namespace moor::engine {
namespace {

constexpr Duration look_around_interval = std::chrono::milliseconds(250);
constexpr unsigned polls_per_clock_reading = 1024;

} // namespace

// Tickets start from the job's token, because they are also the cookies of bulk transfers, which carry
// no header by which a stranger's could be told.
Engine::Engine(channel::Setup setup, RuntimeHooks& surroundings, const Tuning& tuning)
    : surroundings_(surroundings),
      tuning_(tuning),
      self_(PeerId(setup.rank)),
      channel_(std::move(setup), *this),
      waiter_(channel_.shm_endpoint(), tuning.ranks_on_node, channel_.uses_network()),
      next_ticket_(jobs().own_job().token / 2 + 1)
{
    if (tuning.use_cells) {
        channel_.shm_endpoint().cells().enable();
    }
}

Engine::~Engine()
{
    discard_all();
}

Context Engine::world_context() const
{
    return {static_cast<std::uint64_t>(jobs().own_job().id), 0};
}

Context Engine::new_context()
{
    const std::uint64_t serial = std::exchange(next_serial_, next_serial_ + Context::subcontexts);
    return {world_context().origin + static_cast<std::uint64_t>(self_), serial};
}

void Engine::deliver(Transfer& receive, const Envelope& envelope, channel::Packet data)
{
    const Bytes offered = std::ssize(data);
    const Bytes size = std::min(offered, receive.buffer.size);
    if (receive.buffer.is_contiguous()) [[likely]] {
        copy_bytes(receive.buffer.address, data.data(), size);
    } else {
        datatype::unpack(receive.buffer, 0, data.data(), size);
    }
    const Outcome outcome = size < offered ? Outcome::truncated : Outcome::success;
    receive.status = {envelope.source, envelope.tag, size, offered, outcome};
    receive.stage = Transfer::Stage::idle;
    finish(receive);
}

inline bool Engine::on_eager(channel::Peer& from, channel::Packet packet)
{
    const auto envelope = channel::payload_as<Envelope>(packet);
    const channel::Packet data = packet.subspan(sizeof envelope);
    if (Transfer* receive = matcher_.take_receive(envelope)) [[likely]] {
        deliver(*receive, envelope, data);
        return matcher_.has_receives(); // if not, the next packet is better off in the ring than copied
    }
    UnexpectedMessage message;
    message.envelope = envelope;
    message.peer = &from;
    message.size = std::ssize(data);
    message.has_data = true;
    store(message, data);
    return true;
}

bool Engine::on_packet(channel::Peer& from, channel::Kind kind, channel::Packet packet)
{
    if (kind == protocol::eager) [[likely]] {
        return on_eager(from, packet);
    }
    return on_control(from, kind, packet);
}

bool Engine::move_packets()
{
    require_unsevered();
    try {
        const bool any = channel_.poll(*this);
        if (held_ != nullptr) [[unlikely]] {
            read_in_halves(*std::exchange(held_, nullptr));
        }
        return any;
    } catch (const std::exception& error) {
        on_fault(error);
    }
    __builtin_unreachable();
}

[[gnu::flatten]] bool Engine::progress()
{
    bool any = move_packets();
    while (Request* request = finished_.pop_front())
        [[unlikely]]
        {
            any = true;
            request->done = true;
            request->on_done(*request);
        }
    return any;
}

bool Engine::progress_internal()
{
    bool any = false;
    try {
        any = !is_severed_ && move_packets();
        for (Request* request = is_severed_ ? nullptr : finished_.first(); request != nullptr;) {
            if (!request->is_internal) {
                request = finished_.after(*request);
                continue;
            }
            any = true;
            finished_.remove(*request);
            request->done = true;
            request->on_done(*request);
            request = finished_.first();
        }
    } catch (const NetworkFailure&) {
        return false;
    }
    return any;
}

void Engine::poll()
{
    if (progress()) {
        return;
    }
    if (++fruitless_polls_ % polls_per_clock_reading == 0) {
        look_around(Clock::now(), {.mode = WaitState::Mode::polling});
    }
    waiter_.give_way();
}

void Engine::rest(Waiter::Wait& wait, const Transfer* transfer, const Envelope* probe)
{
    const Instant now = Clock::now();
    look_around(now, {transfer, probe});
    waiter_.rest(wait, now, channel_.has_bulk_in_flight());
}

void Engine::look_around(Instant now, const WaitState& focus)
{
    if (now < next_look_around_ || is_severed_) {
        return;
    }
    next_look_around_ = now + look_around_interval;
    try {
        surroundings_.check_alive();
        surroundings_.report_wait(focus, now);
        const std::vector<PeerId> doubted = channel_.check_stalls(now);
        if (!doubted.empty() && !is_severed_) {
            check_buffers(); // a provider may drop a transfer without a word
        }
        for (const PeerId peer : doubted) {
            surroundings_.report_stalled_path(peer, channel_.peer(peer).conversation.received != 0);
        }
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
        [&] { return tickets_.empty() && pushed_.empty() && finished_.empty() && !channel_.has_backlog(); });
}

void Engine::drain()
{
    finish_sends();
    wait_until([&] { return channel_.try_drain(); });
}

} // namespace moor::engine
