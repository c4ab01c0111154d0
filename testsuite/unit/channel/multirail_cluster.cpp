#include "testsuite/unit/channel/multirail_cluster.hpp"

#include "testsuite/unit/channel/rail_link.hpp"

#include <algorithm>
#include <numeric>

namespace moor::unit {
namespace {

constexpr Duration pause_resolution = 100ms;
constexpr int max_polls_at_once = 64;

} // namespace

class MultirailCluster::SimulatedRoutes final : public channel::Routes {
public:
    SimulatedRoutes(MultirailCluster& cluster, Rank rank)
        : cluster_(cluster), rank_(rank), process_(cluster.ranks_[rank]), rails_(process_.advice)
    {
    }

    bool update() override
    {
        if (process_.has_new_advice) {
            rails_ = process_.advice;
        }
        return std::exchange(process_.has_new_advice, false);
    }

    std::span<const channel::RailInfo> rails() const override { return rails_; }

    channel::Route first_route(PeerId) const override
    {
        const int active = cluster_.layout_.has_separate_jobs ? 1 : cluster_.layout_.active_rails;
        const int home = cluster_.layout_.has_stripe_rails ? 0 : rank_ % active;
        return {std::uint8_t(home), (1U << active) - 1};
    }

    std::unique_ptr<link::Link> open(std::size_t number) override
    {
        SimulatedRail& rail = cluster_.rail(cluster_.rail_of(rank_, number));
        const RailAddress address = rail.take_address(rank_, rails_[number].nic);
        if (process_.failing_opens > 0) {
            process_.failing_opens--;
            cluster_.counts.failed_opens++;
            cluster_.on_new_fault();
            fail("the link cannot be opened");
        }
        return std::make_unique<RailLink>(rail, address, process_.ranks, process_.wake_at);
    }

    std::uint64_t port_bytes(std::size_t number) const override
    {
        return cluster_.rail(cluster_.rail_of(rank_, number)).port_bytes(rank_, rails_[number].nic);
    }

    void send_signal(PeerId to, Way way, const Encoded& signal) override
    {
        cluster_.send_signal(rank_, rank_of(to), way, signal);
    }

    std::optional<Encoded> receive_signal() override
    {
        if (process_.signals.empty()) {
            return std::nullopt;
        }
        Encoded signal = std::move(process_.signals.front());
        process_.signals.pop_front();
        return signal;
    }

    void report(const channel::PathEvent& event) override
    {
        cluster_.reports.push_back({event, rank_});
        if (cluster_.on_report) {
            cluster_.on_report(cluster_.reports.back());
        }
    }

    std::string describe(PeerId peer) const override { return fmt::format("rank {}", rank_of(peer)); }
    Duration link_timeout() const override { return cluster_.layout_.link_timeout; }

private:
    Rank rank_of(PeerId peer) const { return process_.ranks[std::size_t(peer)]; }

    MultirailCluster& cluster_;
    Rank rank_;
    Process& process_;
    std::vector<channel::RailInfo> rails_;
};

MultirailCluster::MultirailCluster(Layout layout)
    : timeline(layout.seed),
      layout_(std::move(layout)),
      ranks_(layout_.ranks),
      work_(ranks_.size() * ranks_.size())
{
    for (const RailModel& model : layout_.rails) {
        rails_.emplace_back(timeline, model).on_hidden_fault = [this] { on_new_fault(); };
    }
    for (Rank rank = 0; rank < layout_.ranks; rank++) {
        start(rank);
    }
    measure_pauses();
}

// A link that closes wakes the ranks at the other ends of its connections.
MultirailCluster::~MultirailCluster()
{
    for (Process& process : ranks_) {
        process.client.reset();
    }
}

void MultirailCluster::start(Rank rank)
{
    Process& process = ranks_[rank];
    const bool is_alone = layout_.has_separate_jobs;
    process.ranks.resize(layout_.ranks);
    std::iota(process.ranks.begin(), process.ranks.end(), 0);
    std::swap(process.ranks[0], process.ranks[is_alone ? rank : 0]);
    for (int number = 0; number < rail_count(); number++) {
        const auto name = std::uint32_t(rail_of(rank, number) + 1);
        process.advice.push_back({.tier = std::uint8_t(std::max(number + 1 - layout_.active_rails, 0)),
                                  .is_active = number < layout_.active_rails,
                                  .carries_packets = number == 0 || !layout_.has_stripe_rails,
                                  .is_home = number == rank % layout_.active_rails,
                                  .speed = rail(rail_of(rank, number)).model().speed,
                                  .network = {1, name, name}});
    }

    const auto job_of = [&](Rank member) {
        return is_alone ? channel::JobTable::Job{JobId(member + 1), 100U + member, 1}
                        : channel::JobTable::Job{JobId(1), 2, layout_.ranks};
    };
    const Rank own = is_alone ? 0 : rank;
    channel::Setup setup = {job_of(rank), own, {own}, os::Mapping::anonymous(link::shm::segment_size(1)), {}};
    auto routes = std::make_unique<SimulatedRoutes>(*this, rank);
    setup.first_rail = routes->open(0);
    process.failing_opens = rank == 0 ? layout_.failing_opens : 0;
    setup.routes = layout_.has_routes ? std::move(routes) : nullptr;
    setup.replay_limit = layout_.replay_limit;
    process.client = std::make_unique<CheckingClient>(*this, rank, process.ranks, std::move(setup));
    for (Rank other = 1; other < layout_.ranks && is_alone; other++) {
        process.client->channel.add_job(job_of(process.ranks[other]));
    }
}

int MultirailCluster::rail_of(Rank rank, std::size_t number) const
{
    return layout_.has_separate_jobs && rank % 2 == 1 && number != 0 ? rail_count() - int(number)
                                                                     : int(number);
}

Port& MultirailCluster::port_of(Rank rank, int number)
{
    return rail(number).port(rank, ranks_[rank].advice[rail_of(rank, number)].nic);
}

Instant MultirailCluster::next_poll(const Process& process) const
{
    const Instant woken = std::max(process.wake_at, process.computes_until);
    return std::max(process.stopped_until, std::min(woken, process.client->channel.next_path_check()));
}

// A poll that finds nothing may still have asked for a check, or have made a packet due.
void MultirailCluster::poll(Process& process)
{
    CheckingClient& client = *process.client;
    process.wake_at = Instant::max();
    if (now() >= client.channel.next_path_check()) {
        client.channel.request_path_check();
    }
    int polls = 0;
    for (int idle = 0; idle < 2 && polls < max_polls_at_once; polls++) {
        idle = client.poll() ? 0 : idle + 1;
    }
    process.wake_at = polls == max_polls_at_once ? now() + 1ms : std::max(process.wake_at, now() + 1us);
}

void MultirailCluster::step(Instant limit)
{
    Instant next = std::min(limit, timeline.next_event());
    for (const Process& process : ranks_) {
        next = std::min(next, next_poll(process));
    }
    timeline.advance(next);
    for (Process& process : ranks_) {
        if (next_poll(process) <= now()) {
            poll(process);
        }
    }
    if (timeline.broken_rule() != nullptr) {
        fail("this rule is broken: {}", timeline.broken_rule());
    }
}

void MultirailCluster::run_for(Duration time)
{
    const Instant end = now() + time;
    do {
        step(end);
    } while (now() < end);
}

bool MultirailCluster::run_until(const std::function<bool()>& is_done, Duration limit)
{
    for (const Instant end = now() + limit; !is_done(); step(end)) {
        if (now() >= end) {
            return false;
        }
    }
    return true;
}

bool MultirailCluster::finish(Duration limit)
{
    const auto is_drained = [this](const Process& process) {
        return now() >= std::max(process.stopped_until, process.computes_until) &&
               process.client->channel.try_drain();
    };
    return run_until([&] { return counts.unfinished == 0 && std::ranges::all_of(ranks_, is_drained); },
                     limit);
}

void MultirailCluster::connect_all()
{
    for (Rank from = 0; from < layout_.ranks; from++) {
        for (Rank to = 0; to < layout_.ranks; to++) {
            if (from != to) {
                (*this)[from].send(to, 8);
            }
        }
    }
    if (!finish()) {
        fail("some ranks cannot reach each other");
    }
}

void MultirailCluster::compute(Rank rank, Duration time)
{
    ranks_[rank].computes_until = std::max(ranks_[rank].computes_until, now() + time);
}

void MultirailCluster::stop(Rank rank, Duration time)
{
    ranks_[rank].stopped_until = std::max(ranks_[rank].stopped_until, now() + time);
}

void MultirailCluster::in_program(Rank rank, Duration delay, std::function<void()> action)
{
    timeline.after(delay, [this, rank, action = std::move(action)] {
        Process& process = ranks_[rank];
        if (const Instant back = std::max(process.stopped_until, process.computes_until); back > now()) {
            process.is_awaited = true;
            in_program(rank, back - now(), action);
            return;
        }
        process.wake_at = now();
        process.is_awaited = false;
        action();
    });
}

void MultirailCluster::cut(Rank rank, int rail, Duration time, Cut way)
{
    const auto change = [&port = port_of(rank, rail), way](int count) {
        port.cuts_in += way != Cut::outgoing ? count : 0;
        port.cuts_out += way != Cut::incoming ? count : 0;
    };
    change(1);
    timeline.after(time, [change] { change(-1); });
}

void MultirailCluster::advise(Rank rank, int rail, Advice advice, std::optional<int> nic)
{
    channel::RailInfo& info = ranks_[rank].advice[rail_of(rank, rail)];
    info.advice = advice;
    info.nic = std::uint8_t(nic.value_or(info.nic));
    ranks_[rank].has_new_advice = true;
}

void MultirailCluster::inject_signal(Rank to, Encoded signal)
{
    ranks_[to].signals.push_back(std::move(signal));
}

void MultirailCluster::send_signal(Rank from, Rank to, channel::Routes::Way way, const Encoded& signal)
{
    if (on_signal) {
        on_signal(from, to, signal);
    }
    std::optional<Duration> delay;
    if (way == channel::Routes::Way::relay) {
        counts.relayed_signals++;
        delay = signals.relay_time + timeline.up_to(signals.relay_time);
    }
    const int rails = way == channel::Routes::Way::nearest_rail ? 1 : rail_count();
    for (int rail = 0; rail < rails && !delay && !signals.are_direct_blocked; rail++) {
        const Port& out = port_of(from, rail);
        const Port& in = port_of(to, rail);
        if (out.cuts_out == 0 && in.cuts_in == 0 &&
            !timeline.happens(std::max(out.loss_percent, in.loss_percent))) {
            delay = rails_[rail].model().latency + out.delay + in.delay;
        }
    }
    if (!delay || timeline.happens(signals.loss_percent / (way == channel::Routes::Way::relay ? 4 : 1))) {
        return;
    }
    do {
        timeline.after(*delay + timeline.up_to(signals.jitter),
                       [this, to, copy = signal]() mutable { inject_signal(to, std::move(copy)); });
    } while (timeline.happens(signals.repeat_percent));
}

long MultirailCluster::repairs()
{
    long total = 0;
    for (Rank one = 0; one < layout_.ranks; one++) {
        for (Rank other = one + 1; other < layout_.ranks; other++) {
            total += work_of(one, other).paused_at != Instant{} ? generation(one, other) : 0;
        }
    }
    return total;
}

long MultirailCluster::closings() const
{
    long total = 0;
    for (const SimulatedRail& rail : rails_) {
        total += rail.counts.closings;
    }
    return total;
}

MultirailCluster::Work& MultirailCluster::work_of(Rank one, Rank other)
{
    return work_[std::min(one, other) * layout_.ranks + std::max(one, other)];
}

void MultirailCluster::on_begun(Rank from, Rank to)
{
    counts.unfinished++;
    ranks_[from].wake_at = now();
    if (Work& work = work_of(from, to); work.unfinished++ == 0) {
        work.paused_at = now();
    }
}

void MultirailCluster::on_finished(Rank from, Rank to)
{
    counts.unfinished--;
    work_of(from, to).unfinished--;
    work_of(from, to).paused_at = now();
}

void MultirailCluster::on_new_fault()
{
    for (Work& work : work_) {
        work.paused_at = work.unfinished != 0 ? now() : work.paused_at;
    }
}

// The work may be waiting for the program of a rank that computes, to post a receive or its next put.
void MultirailCluster::measure_pauses()
{
    for (Rank one = 0; one < layout_.ranks && counts.unfinished != 0; one++) {
        for (Rank other = one + 1; other < layout_.ranks; other++) {
            Work& work = work_of(one, other);
            if (work.unfinished == 0) {
                continue;
            }
            bool has_rail = false;
            for (int rail = 0; rail < rail_count(); rail++) {
                has_rail |= !port_of(one, rail).is_cut() && !port_of(other, rail).is_cut();
            }
            const auto is_away = [&](const Process& process) {
                return now() < process.stopped_until ||
                       (now() < process.computes_until && process.is_awaited);
            };
            work.paused_at =
                !has_rail || is_away(ranks_[one]) || is_away(ranks_[other]) ? now() : work.paused_at;
            longest_pause_ = std::max(longest_pause_, now() - work.paused_at);
        }
    }
    timeline.after(pause_resolution, [this] { measure_pauses(); });
}

} // namespace moor::unit
