#include "engine/witness.hpp"

#include "base/settings.hpp"
#include "boot/census_messages.hpp"
#include "boot/exit_messages.hpp"

#include <dlfcn.h>
#include <execinfo.h>

#include <thread>

namespace moor::engine {
namespace {

using namespace std::chrono_literals;

// A longer gap between two looks was spent stopped, or outside MPI.
constexpr Duration longest_gap = 1s;
constexpr Duration shortest_gap = 200ms;

constexpr Duration longest_pause_in_complaints = 10s;
constexpr Duration time_for_verdict = 10s;

// The stack knows which call this is, so no entry point has to write it down.
std::string current_call()
{
    std::array<void*, 64> frames = {};
    const int depth = backtrace(frames.data(), frames.size());
    for (void* frame : std::span(frames).first(depth)) {
        Dl_info symbol = {};
        if (dladdr(frame, &symbol) != 0 && symbol.dli_sname != nullptr) {
            const std::string_view name = symbol.dli_sname;
            if (name.starts_with("MPI_") || name.starts_with("PMPI_")) {
                return std::string(name.substr(name.find('M')));
            }
        }
    }
    return "";
}

Duration process_cpu_time()
{
    timespec time = {};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

bool has_members_beyond(const Group& group, Rank job_size)
{
    for (Rank rank = 0; rank < group.size(); rank++) {
        if (static_cast<Rank>(group.peer(rank)) >= job_size) {
            return true;
        }
    }
    return false;
}

} // namespace

Witness::Witness(boot::Membership& membership)
    : membership_(membership), stall_after_(std::chrono::seconds(settings::integer(settings::stall_report)))
{
}

void Witness::observe(Engine& engine, const Focus& focus, Instant now)
{
    if (engine.is_severed()) {
        return;
    }
    if (std::string reason = membership_.severance(); !reason.empty()) {
        engine.sever(std::move(reason));
        return;
    }
    if (now - last_look_ >= shortest_gap) {
        measure_stillness(engine, focus, now);
        check_for_exited(engine, focus);
    }
    if (membership_.take_census_request()) {
        membership_.tell_agent(testify(engine, focus));
    }
    if (is_stalled() && still_for_ >= next_complaint_) {
        next_complaint_ = still_for_ + std::min(stall_after_, longest_pause_in_complaints);
        membership_.tell_agent(boot::Stalled{packets_});
    }
}

// Only a blocking call or a collective is sure to need its peer: any other receive may be cancelled. The news
// of an exit can overtake the rank's last messages, so it takes two looks.
void Witness::check_for_exited(const Engine& engine, const Focus& focus)
{
    const std::set<Rank>& exited = membership_.exited_ranks();
    if (exited.empty()) {
        return;
    }
    std::optional<Rank> awaited;
    const auto consider = [&](const boot::Pending& pending, bool is_blocking) {
        if ((is_blocking || pending.is_collective) && !pending.is_foreign && exited.contains(pending.peer)) {
            awaited = std::min(pending.peer, awaited.value_or(pending.peer));
        }
    };
    if (focus.probe != nullptr) {
        consider(describe(*focus.probe, nullptr, false), true);
    }
    for (const Transfer* transfer : engine.pending_transfers()) {
        const bool is_posted = transfer->stage == Transfer::Stage::posted;
        consider(describe(transfer->envelope, is_posted ? nullptr : transfer->peer, false),
                 transfer == focus.transfer);
    }
    if (std::exchange(awaited_, awaited) == awaited && awaited) {
        membership_.tell_agent(boot::Awaited{*awaited});
    }
}

// A program that polls may be at work between its polls, and so may the other threads of one that waits.
void Witness::measure_stillness(const Engine& engine, const Focus& focus, Instant now)
{
    const Duration gap = now - std::exchange(last_look_, now);
    const std::uint64_t packets = engine.traffic().shm_packets + engine.traffic().network_packets;
    bool is_at_work = std::exchange(packets_, packets) != packets || focus.manner == Focus::Manner::polling;
    if (library_lock.is_enabled()) {
        const Duration used = process_cpu_time();
        is_at_work = used - std::exchange(cpu_time_, used) > gap / 4 || is_at_work;
    }
    if (is_at_work) {
        still_for_ = next_complaint_ = {};
    } else if (gap <= longest_gap) {
        still_for_ += gap;
    }
}

boot::RankState Witness::testify(const Engine& engine, const Focus& focus) const
{
    boot::RankState state = {membership_.identity().rank, boot::Activity::blocked, current_call()};
    state.still_for = still_for_;
    state.is_stalled = is_stalled();
    if (focus.manner == Focus::Manner::leaving) {
        state.activity = boot::Activity::finalizing;
        return state;
    }
    if (focus.manner == Focus::Manner::polling) {
        state.activity = boot::Activity::polling;
    }

    const Envelope* wanted = focus.probe;
    if (wanted != nullptr) {
        state.pending = {describe(*wanted, nullptr, false)};
        state.pending_count = 1;
    } else {
        const std::vector transfers =
            focus.transfer != nullptr ? std::vector{focus.transfer} : engine.pending_transfers();
        state.pending_count = transfers.size();
        for (const Transfer* transfer :
             std::span(transfers).first(std::min(transfers.size(), boot::RankState::most_pending))) {
            const bool is_posted = transfer->stage == Transfer::Stage::posted;
            const bool is_send = !is_posted && transfer->stage != Transfer::Stage::receiving;
            state.pending.push_back(
                describe(transfer->envelope, is_posted ? nullptr : transfer->peer, is_send));
            wanted = is_posted && state.pending.size() == 1 ? &transfer->envelope : wanted;
        }
    }

    const Matcher& matcher = engine.matcher();
    for (const Message* held = matcher.oldest_message();
         held != nullptr && wanted != nullptr && !state.unclaimed; held = matcher.message_after(*held)) {
        const boot::Pending& first = state.pending.front();
        const bool is_programs_own = held->envelope.context.serial % Context::lanes == 0;
        if (is_programs_own &&
            (first.peer == boot::Pending::anyone || first.peer == static_cast<Rank>(held->peer->id))) {
            state.unclaimed = describe(held->envelope, held->peer, false);
        }
    }
    return state;
}

// With no peer, the envelope's source tells which it is.
boot::Pending Witness::describe(const Envelope& envelope, const channel::Peer* peer, bool is_send) const
{
    const std::uint64_t lane = envelope.context.serial % Context::lanes;
    const Context context = {envelope.context.origin, envelope.context.serial - lane};
    const std::optional<ContextOwner> owner = find_owner != nullptr ? find_owner(context) : std::nullopt;
    boot::Pending pending = {.is_send = is_send,
                             .is_collective = lane == 1 || lane == 2,
                             .communicator = owner ? owner->name : "a communicator that has no handle"};
    if (!pending.is_collective && envelope.tag != any_tag) {
        pending.tag = envelope.tag;
    }

    const Rank size = membership_.identity().size;
    const Group* group = !owner ? nullptr : lane == 1 ? owner->local : owner->remote;
    std::optional<PeerId> other;
    if (peer != nullptr) {
        other = peer->id;
    } else if (group != nullptr && envelope.source >= 0 && envelope.source < group->size()) {
        other = group->peer(envelope.source);
    }
    if (!other) {
        pending.is_foreign = group != nullptr && has_members_beyond(*group, size);
    } else if (static_cast<Rank>(*other) < size) {
        pending.peer = static_cast<Rank>(*other);
    } else {
        pending.is_foreign = true;
        pending.peer =
            group != nullptr ? group->rank_of(*other).value_or(boot::Pending::anyone) : boot::Pending::anyone;
    }
    return pending;
}

void Witness::note_lenience()
{
    if (membership_.uses_network() && !std::exchange(is_lenient_, true)) {
        membership_.tell_agent(boot::Kind::lenient);
    }
}

void Witness::report_fault(Engine& engine, const link::Fault& fault, const std::string& who)
{
    boot::LinkFault report = {membership_.identity().rank, std::nullopt,
                              fmt::format("{}: {}", who, fault.what())};
    if (fault.peer && static_cast<Rank>(*fault.peer) < membership_.identity().size) {
        report.peer = static_cast<Rank>(*fault.peer);
    }
    membership_.tell_agent(report);

    constexpr Duration pause = 10ms;
    for (Duration waited = {}; waited < time_for_verdict && membership_.severance().empty();
         waited += pause) {
        std::this_thread::sleep_for(pause);
        membership_.check_alive();
    }
    observe(engine, {}, Clock::now());
}

} // namespace moor::engine
