#include "runtime/wait_reporter.hpp"

#include "comm/subcontext.hpp"
#include "rpc/exit_messages.hpp"
#include "rpc/wait_messages.hpp"
#include "util/settings.hpp"

#include <dlfcn.h>
#include <execinfo.h>

#include <thread>

namespace moor::runtime {
namespace {

using namespace std::chrono_literals;

// A longer gap between two checks was spent stopped, or outside MPI.
constexpr Duration max_check_gap = 1s;
constexpr Duration min_check_gap = 200ms;

constexpr Duration max_stall_report_interval = 10s;
constexpr Duration time_for_hub_decision = 10s;

// Finds the name of the current MPI call on the stack, so that no entry point has to record it.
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

WaitReporter::WaitReporter(client::JobClient& job_client)
    : job_client_(job_client), stall_after_(std::chrono::seconds(settings::integer(settings::stall_report)))
{
}

void WaitReporter::observe(engine::Engine& engine, const engine::WaitState& wait, Instant now)
{
    if (engine.has_network_failed()) {
        return;
    }
    if (std::string reason = job_client_.network_failure(); !reason.empty()) {
        engine.fail_network(std::move(reason));
        return;
    }
    if (now - last_check_ >= min_check_gap) {
        update_blocked_time(engine, wait, now);
        check_for_exited(engine, wait);
    }
    if (job_client_.take_state_query()) {
        job_client_.send_to_agent(collect_state(engine, wait));
    }
    if (is_stalled() && blocked_for_ >= next_stall_report_) {
        next_stall_report_ = blocked_for_ + std::min(stall_after_, max_stall_report_interval);
        job_client_.send_to_agent(rpc::Stalled{packets_});
    }
}

// Reports a wait for a rank that has exited. Only a blocking call or a collective is sure to need its peer,
// since any other receive may be cancelled. The notice of an exit can overtake the rank's last messages, so
// two checks in a row must agree.
void WaitReporter::check_for_exited(const engine::Engine& engine, const engine::WaitState& wait)
{
    const std::set<Rank>& exited = job_client_.exited_ranks();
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
    if (wait.probe != nullptr) {
        consider(describe(*wait.probe, nullptr, false), true);
    }
    for (const engine::Transfer* transfer : engine.pending_transfers()) {
        const bool is_posted = transfer->stage == engine::Transfer::Stage::posted;
        consider(describe(transfer->envelope, is_posted ? nullptr : transfer->peer, false),
                 transfer == wait.transfer);
    }
    if (std::exchange(awaited_, awaited) == awaited && awaited) {
        job_client_.send_to_agent(rpc::ExitedRankNeeded{*awaited});
    }
}

// Time counts as blocked only if nothing is working. A program that polls may compute between its polls, and
// so may the other threads of one that waits.
void WaitReporter::update_blocked_time(const engine::Engine& engine, const engine::WaitState& wait,
                                       Instant now)
{
    const Duration gap = now - std::exchange(last_check_, now);
    const auto& traffic = engine.traffic();
    const std::uint64_t packets =
        traffic.shm_packets + traffic.network_packets + traffic.network_accesses - traffic.atomic_reads;
    bool is_working =
        std::exchange(packets_, packets) != packets || wait.mode == engine::WaitState::Mode::polling;
    if (engine::library_lock.has_program_threads()) {
        const Duration used = process_cpu_time();
        is_working = used - std::exchange(cpu_time_, used) > gap / 4 || is_working;
    }
    if (is_working) {
        blocked_for_ = next_stall_report_ = {};
    } else if (gap <= max_check_gap) {
        blocked_for_ += gap;
    }
}

rpc::RankState WaitReporter::collect_state(const engine::Engine& engine, const engine::WaitState& wait) const
{
    rpc::RankState state = {job_client_.identity().rank, rpc::Activity::blocked, current_call()};
    state.blocked_for = blocked_for_;
    state.is_stalled = is_stalled();
    if (wait.mode == engine::WaitState::Mode::finalizing) {
        state.activity = rpc::Activity::finalizing;
        return state;
    }
    if (wait.mode == engine::WaitState::Mode::polling) {
        state.activity = rpc::Activity::polling;
    }

    const engine::Envelope* wanted = wait.probe;
    if (wanted != nullptr) {
        state.pending = {describe(*wanted, nullptr, false)};
        state.pending_count = 1;
    } else {
        const std::vector transfers =
            wait.transfer != nullptr ? std::vector{wait.transfer} : engine.pending_transfers();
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
    for (const engine::UnexpectedMessage* message = matcher.oldest_message();
         message != nullptr && wanted != nullptr && !state.unexpected;
         message = matcher.message_after(*message)) {
        const rpc::PendingMessage& first = state.pending.front();
        const bool is_point_to_point =
            comm::subcontext_of(message->envelope.context) == comm::Subcontext::point_to_point;
        if (is_point_to_point && (first.peer == rpc::PendingMessage::any_source ||
                                  first.peer == static_cast<Rank>(message->peer->id))) {
            state.unexpected = describe(message->envelope, message->peer, false);
        }
    }
    return state;
}

// If `peer` is null, the envelope's source identifies the peer.
rpc::PendingMessage WaitReporter::describe(const engine::Envelope& envelope, const channel::Peer* peer,
                                           bool is_send) const
{
    const comm::Subcontext subcontext = comm::subcontext_of(envelope.context);
    const bool is_within_group = subcontext == comm::Subcontext::collective;
    const engine::Context context = comm::base_context(envelope.context);
    const std::optional<ContextOwner> owner = find_owner != nullptr ? find_owner(context) : std::nullopt;
    rpc::PendingMessage pending = {.is_send = is_send,
                                   .is_collective =
                                       is_within_group || subcontext == comm::Subcontext::inter_collective,
                                   .communicator = owner ? owner->name : "a communicator that has no handle"};
    if (!pending.is_collective && envelope.tag != engine::any_tag) {
        pending.tag = envelope.tag;
    }

    const Rank size = job_client_.identity().size;
    const comm::Group* group = !owner ? nullptr : is_within_group ? owner->local : owner->remote;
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
    if (job_client_.uses_network() && !std::exchange(has_errors_return_, true)) {
        job_client_.send_to_agent(rpc::Kind::errors_return);
    }
}

void WaitReporter::report_fault(engine::Engine& engine, const link::Fault& fault, const std::string& who)
{
    rpc::LinkFault report = {job_client_.identity().rank, std::nullopt,
                             fmt::format("{}: {}", who, fault.what())};
    if (fault.peer && static_cast<Rank>(*fault.peer) < job_client_.identity().size) {
        report.peer = static_cast<Rank>(*fault.peer);
    }
    job_client_.send_to_agent(report);

    constexpr Duration pause = 10ms;
    for (Duration waited = {}; waited < time_for_hub_decision && job_client_.network_failure().empty();
         waited += pause) {
        std::this_thread::sleep_for(pause);
        job_client_.poll_agent();
    }
    observe(engine, {}, Clock::now());
}

} // namespace moor::runtime
