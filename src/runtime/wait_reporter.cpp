#include "runtime/wait_reporter.hpp"

#include "rpc/exit_messages.hpp"
#include "rpc/wait_messages.hpp"
#include "util/settings.hpp"

#include <dlfcn.h>
#include <execinfo.h>

#include <thread>

namespace moor::runtime {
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

bool has_members_beyond(const comm::Group& group, Rank job_size)
{
    for (Rank rank = 0; rank < group.size(); rank++) {
        if (static_cast<Rank>(group.peer(rank)) >= job_size) {
            return true;
        }
    }
    return false;
}

} // namespace

WaitReporter::WaitReporter(client::JobClient& membership)
    : membership_(membership), stall_after_(std::chrono::seconds(settings::integer(settings::stall_report)))
{
}

void WaitReporter::observe(engine::Engine& engine, const engine::WaitState& focus, Instant now)
{
    if (engine.has_network_failed()) {
        return;
    }
    if (std::string reason = membership_.network_failure(); !reason.empty()) {
        engine.fail_network(std::move(reason));
        return;
    }
    if (now - last_look_ >= shortest_gap) {
        measure_stillness(engine, focus, now);
        check_for_exited(engine, focus);
    }
    if (membership_.take_state_query()) {
        membership_.send_to_agent(testify(engine, focus));
    }
    if (is_stalled() && still_for_ >= next_complaint_) {
        next_complaint_ = still_for_ + std::min(stall_after_, longest_pause_in_complaints);
        membership_.send_to_agent(rpc::Stalled{packets_});
    }
}

// Only a blocking call or a collective is sure to need its peer: any other receive may be cancelled. The news
// of an exit can overtake the rank's last messages, so it takes two looks.
void WaitReporter::check_for_exited(const engine::Engine& engine, const engine::WaitState& focus)
{
    const std::set<Rank>& exited = membership_.exited_ranks();
    if (exited.empty()) {
        return;
    }
    std::optional<Rank> awaited;
    const auto consider = [&](const rpc::PendingMessage& pending, bool is_blocking) {
        if ((is_blocking || pending.is_collective) && !pending.is_in_other_job &&
            exited.contains(pending.peer)) {
            awaited = std::min(pending.peer, awaited.value_or(pending.peer));
        }
    };
    if (focus.probe != nullptr) {
        consider(describe(*focus.probe, nullptr, false), true);
    }
    for (const engine::Transfer* transfer : engine.pending_transfers()) {
        const bool is_posted = transfer->stage == engine::Transfer::Stage::posted;
        consider(describe(transfer->envelope, is_posted ? nullptr : transfer->peer, false),
                 transfer == focus.transfer);
    }
    if (std::exchange(awaited_, awaited) == awaited && awaited) {
        membership_.send_to_agent(rpc::ExitedRankNeeded{*awaited});
    }
}

// A program that polls may be at work between its polls, and so may the other threads of one that waits.
void WaitReporter::measure_stillness(const engine::Engine& engine, const engine::WaitState& focus,
                                     Instant now)
{
    const Duration gap = now - std::exchange(last_look_, now);
    const std::uint64_t packets = engine.traffic().shm_packets + engine.traffic().network_packets;
    bool is_at_work =
        std::exchange(packets_, packets) != packets || focus.mode == engine::WaitState::Mode::polling;
    if (engine::library_lock.is_enabled()) {
        const Duration used = process_cpu_time();
        is_at_work = used - std::exchange(cpu_time_, used) > gap / 4 || is_at_work;
    }
    if (is_at_work) {
        still_for_ = next_complaint_ = {};
    } else if (gap <= longest_gap) {
        still_for_ += gap;
    }
}

rpc::RankState WaitReporter::testify(const engine::Engine& engine, const engine::WaitState& focus) const
{
    rpc::RankState state = {membership_.identity().rank, rpc::Activity::blocked, current_call()};
    state.blocked_for = still_for_;
    state.is_stalled = is_stalled();
    if (focus.mode == engine::WaitState::Mode::finalizing) {
        state.activity = rpc::Activity::finalizing;
        return state;
    }
    if (focus.mode == engine::WaitState::Mode::polling) {
        state.activity = rpc::Activity::polling;
    }

    const engine::Envelope* wanted = focus.probe;
    if (wanted != nullptr) {
        state.pending = {describe(*wanted, nullptr, false)};
        state.pending_count = 1;
    } else {
        const std::vector transfers =
            focus.transfer != nullptr ? std::vector{focus.transfer} : engine.pending_transfers();
        state.pending_count = transfers.size();
        for (const engine::Transfer* transfer :
             std::span(transfers).first(std::min(transfers.size(), rpc::RankState::max_pending))) {
            const bool is_posted = transfer->stage == engine::Transfer::Stage::posted;
            const bool is_send = !is_posted && transfer->stage != engine::Transfer::Stage::receiving;
            state.pending.push_back(
                describe(transfer->envelope, is_posted ? nullptr : transfer->peer, is_send));
            wanted = is_posted && state.pending.size() == 1 ? &transfer->envelope : wanted;
        }
    }

    const engine::Matcher& matcher = engine.matcher();
    for (const engine::UnexpectedMessage* held = matcher.oldest_message();
         held != nullptr && wanted != nullptr && !state.unexpected; held = matcher.message_after(*held)) {
        const rpc::PendingMessage& first = state.pending.front();
        const bool is_programs_own = held->envelope.context.serial % engine::Context::subcontexts == 0;
        if (is_programs_own && (first.peer == rpc::PendingMessage::any_source ||
                                first.peer == static_cast<Rank>(held->peer->id))) {
            state.unexpected = describe(held->envelope, held->peer, false);
        }
    }
    return state;
}

// With no peer, the envelope's source tells which it is.
rpc::PendingMessage WaitReporter::describe(const engine::Envelope& envelope, const channel::Peer* peer,
                                           bool is_send) const
{
    const std::uint64_t lane = envelope.context.serial % engine::Context::subcontexts;
    const engine::Context context = {envelope.context.origin, envelope.context.serial - lane};
    const std::optional<ContextOwner> owner = find_owner != nullptr ? find_owner(context) : std::nullopt;
    rpc::PendingMessage pending = {.is_send = is_send,
                                   .is_collective = lane == 1 || lane == 2,
                                   .communicator = owner ? owner->name : "a communicator that has no handle"};
    if (!pending.is_collective && envelope.tag != engine::any_tag) {
        pending.tag = envelope.tag;
    }

    const Rank size = membership_.identity().size;
    const comm::Group* group = !owner ? nullptr : lane == 1 ? owner->local : owner->remote;
    std::optional<PeerId> other;
    if (peer != nullptr) {
        other = peer->id;
    } else if (group != nullptr && envelope.source >= 0 && envelope.source < group->size()) {
        other = group->peer(envelope.source);
    }
    if (!other) {
        pending.is_in_other_job = group != nullptr && has_members_beyond(*group, size);
    } else if (static_cast<Rank>(*other) < size) {
        pending.peer = static_cast<Rank>(*other);
    } else {
        pending.is_in_other_job = true;
        pending.peer = group != nullptr ? group->rank_of(*other).value_or(rpc::PendingMessage::any_source)
                                        : rpc::PendingMessage::any_source;
    }
    return pending;
}

void WaitReporter::note_errors_return()
{
    if (membership_.uses_network() && !std::exchange(is_lenient_, true)) {
        membership_.send_to_agent(rpc::Kind::errors_return);
    }
}

void WaitReporter::report_fault(engine::Engine& engine, const link::Fault& fault, const std::string& who)
{
    rpc::LinkFault report = {membership_.identity().rank, std::nullopt,
                             fmt::format("{}: {}", who, fault.what())};
    if (fault.peer && static_cast<Rank>(*fault.peer) < membership_.identity().size) {
        report.peer = static_cast<Rank>(*fault.peer);
    }
    membership_.send_to_agent(report);

    constexpr Duration pause = 10ms;
    for (Duration waited = {}; waited < time_for_verdict && membership_.network_failure().empty();
         waited += pause) {
        std::this_thread::sleep_for(pause);
        membership_.poll_agent();
    }
    observe(engine, {}, Clock::now());
}

} // namespace moor::runtime
