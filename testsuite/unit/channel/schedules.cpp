// Seeded schedules of messages and faults. The cluster's clients check order, every byte, the return of their
// buffers, and their windows. To run only some seeds, set MOOR_TEST_SEEDS to the first and the last. A single
// one, as in "7 7", is traced.
#include "testsuite/unit/channel/multirail_cluster.hpp"
#include "testsuite/unit/channel/rail_link.hpp"
#include "testsuite/unit/channel/trace.hpp"
#include "testsuite/unit/unit.hpp"

#include <cstdio>
#include <cstdlib>

using namespace moor;
using namespace moor::unit;

namespace {

constexpr unsigned schedule_count = is_sanitized ? 250 : 5000;

constexpr Duration max_fault_length = 25s;

// Judging a silent RDMA connection takes 3 s, so faults that hide behind one another can exceed the first
// limit. One schedule in a thousand may do that, but none with a single fault.
constexpr Duration max_pause = 10s;
constexpr Duration max_compound_pause = 20s;

constexpr Duration calm_time = 6s;

enum class Fault {
    cut,
    reset,
    silence,
    loss,
    delay,
    broken_link,
    stop,
    compute,
    failing_opens,
    false_advice,
    other_nic
};

// Some are listed more than once, to make them more likely.
constexpr Fault faults[] = {Fault::cut,      Fault::cut,     Fault::cut,           Fault::cut,
                            Fault::reset,    Fault::reset,   Fault::reset,         Fault::silence,
                            Fault::silence,  Fault::loss,    Fault::delay,         Fault::broken_link,
                            Fault::stop,     Fault::compute, Fault::failing_opens, Fault::false_advice,
                            Fault::other_nic};

struct Totals {
    long repairs = 0;
    long closings = 0;
    long reads = 0;
    long tagged = 0;
    long sent_ahead = 0;
    long ring_writes = 0;
    long late_writes = 0;
    long aborted_puts = 0;
    long failed_opens = 0;
    long rails_left = 0;
    Duration longest_pause = {};
    long long_pauses = 0;
};

RailModel random_rail(Timeline& dice, RailModel::Kind kind)
{
    RailModel model = {.kind = kind,
                       .death = RailModel::Death(dice.below(3)),
                       .retry_time = 200ms + dice.up_to(4s),
                       .latency = dice.happens(50) ? 50us : 5ms,
                       .jitter = dice.happens(50) ? 0ms : 3ms,
                       .refusal_percent = dice.below(30),
                       .repeat_percent = 5,
                       .max_packet = 512,
                       .max_copied = 256,
                       .max_bulk = dice.happens(50) ? 1000 + dice.below(3000) : MiB,
                       .send_memory = (4 + 4 * dice.below(4)) * KiB,
                       .socket_buffer = dice.happens(50) ? KiB : 64 * KiB,
                       .receive_rings = kind == RailModel::Kind::tcp ? 0 : dice.below(2)};
    const int method = dice.below(3);
    model.sends_ahead = method == 1;
    model.max_exposures = method == 2 ? 1 + dice.below(8) : 0;
    return model;
}

MultirailCluster::Layout random_layout(unsigned seed)
{
    Timeline dice(seed + 1'000'000);
    MultirailCluster::Layout layout = {.ranks = 2 + dice.below(3),
                                       .rails = {},
                                       .replay_limit = dice.happens(25) ? 2 * KiB : MiB,
                                       .seed = seed,
                                       .scatters = dice.happens(20),
                                       .max_receive_delay = dice.happens(30) ? 300ms : 0ms,
                                       .has_stripe_rails = dice.happens(30),
                                       .has_separate_jobs = dice.happens(10)};
    const bool is_mixed = dice.happens(30);
    auto kind = RailModel::Kind(dice.below(2));
    for (int count = 1 + dice.below(3); count > 0; count--) {
        layout.rails.push_back(random_rail(dice, kind));
        kind = is_mixed ? RailModel::Kind(dice.below(2)) : kind;
    }
    layout.active_rails = 1 + dice.below(std::ssize(layout.rails));
    return layout;
}

class Schedule {
public:
    Schedule(unsigned seed, bool is_traced)
        : cluster_(random_layout(seed)), dice_(cluster_.timeline), is_traced_(is_traced)
    {
    }

    // Throws an Error if anything is wrong.
    void run(Totals& totals)
    {
        cluster_.signals = {.loss_percent = dice_.happens(50) ? 0 : dice_.below(20),
                            .repeat_percent = 5,
                            .jitter = dice_.happens(50) ? 0ms : 50ms,
                            .relay_time = 10ms + dice_.up_to(50ms),
                            .are_direct_blocked = dice_.happens(10)};
        if (is_traced_) {
            trace(cluster_);
        }
        const bool is_cold = dice_.happens(20);
        if (!is_cold) {
            cluster_.connect_all();
        }
        const int fault_count = 1 + dice_.below(10);
        for (int count = 0; count < fault_count; count++) {
            add_fault();
        }
        add_traffic(20);
        cluster_.run_for(span_);
        finish();
        cluster_.run_for(faults_end_ - cluster_.now());
        span_ = 1s;
        add_traffic(6);
        await_calm();
        finish();

        const Duration limit = fault_count == 1 && !is_cold ? max_pause : max_compound_pause;
        if (cluster_.longest_pause() > limit) {
            fail("a pair has paused for {:.1f} s", seconds(cluster_.longest_pause()));
        }
        add_to(totals);
    }

private:
    int ranks() const { return cluster_.layout().ranks; }
    Rank other_than(Rank rank) { return (rank + 1 + dice_.below(ranks() - 1)) % ranks(); }

    // Half of all events come in a few bursts, so that faults meet transfers that are under way.
    Duration random_time()
    {
        return dice_.happens(50) ? dice_.up_to(span_) : span_ * dice_.below(3) / 3 + dice_.up_to(10ms);
    }

    void add_traffic(int count)
    {
        for (; count > 0; count--) {
            const Rank from = dice_.below(ranks());
            const Rank to = other_than(from);
            const int kind = dice_.below(100);
            const bool can_stripe = kind == 0 && cluster_.layout().active_rails > 1;
            const Bytes size = can_stripe ? 130 * KiB : dice_.below(kind < 35 ? 5000 : 480);
            const int repeats = kind == 99 ? 40 : kind >= 80 ? 3 : 1; // the first is worth a ring
            cluster_.in_program(from, random_time(), [=, this] {
                for (int left = repeats; left > 0; left--) {
                    repeats == 3 ? cluster_[from].put(to) : cluster_[from].send(to, size);
                }
            });
        }
    }

    // Half of the faults are aimed at traffic that has just begun between their two ranks.
    void add_fault()
    {
        const Rank rank = dice_.below(ranks());
        const Rank other = other_than(rank);
        const Duration time = random_time();
        if (dice_.happens(50)) {
            for (const Rank from : {rank, other}) {
                cluster_.in_program(from, time, [this, from, to = from == rank ? other : rank] {
                    for (int left = 3; left > 0; left--) {
                        dice_.happens(60) ? cluster_[from].put(to)
                                          : cluster_[from].send(to, dice_.below(5000));
                    }
                });
            }
        }
        const Duration lag = dice_.up_to(8 * cluster_.rail(0).model().latency);
        dice_.after(time + lag, [=, this] { begin_fault(rank, other); });
    }

    void begin_fault(Rank rank, Rank other)
    {
        const int number = dice_.happens(50) ? 0 : dice_.below(cluster_.rail_count());
        SimulatedRail& rail = cluster_.rail(number);
        Port& port = cluster_.port_of(rank, number);
        const Duration length = dice_.up_to(dice_.happens(70) ? 3s : max_fault_length);
        const Fault fault = faults[dice_.below(std::size(faults))];
        if (is_traced_) {
            print_event(cluster_, fmt::format("Fault({}) at rank {} on rail {}, to rank {} or for {:.1f} s",
                                              int(fault), rank, number, other, seconds(length)));
        }
        switch (fault) {
        case Fault::cut:
            cluster_.cut(rank, number, length, Cut(dice_.below(3)));
            advise(rank, number, dice_.up_to(dice_.happens(50) ? 100ms : 10s), length);
            break;
        case Fault::reset:
            rail.reset(rank, other, /*tells_other=*/dice_.happens(60));
            break;
        case Fault::silence:
            rail.silence(rank, other);
            break;
        case Fault::loss:
            port.loss_percent = 5 + dice_.below(30);
            dice_.after(length, [&port] { port.loss_percent = 0; });
            break;
        case Fault::delay:
            port.delay = dice_.up_to(200ms);
            dice_.after(length, [&port] { port.delay = 0s; });
            break;
        case Fault::broken_link:
            if (rail.is_open(rank)) {
                rail.link_of(rank)->break_down();
            }
            break;
        case Fault::stop:
            cluster_.stop(rank, length);
            break;
        case Fault::compute:
            cluster_.compute(rank, length);
            break;
        case Fault::failing_opens:
            cluster_.fail_opens(rank, 1 + dice_.below(2));
            break;
        case Fault::other_nic:
            cluster_.advise(rank, number, Advice::use, dice_.below(2));
            break;
        case Fault::false_advice:
            advise(rank, number, 0s, length);
            break;
        }
        cluster_.on_new_fault();
        faults_end_ = std::max(faults_end_, cluster_.now() + length);
    }

    // The hub may hear of a fault at once, late or never, and may advise against a port that is healthy.
    void advise(Rank rank, int rail, Duration delay, Duration length)
    {
        if (delay < length && dice_.happens(60)) {
            dice_.after(delay, [=, this] { cluster_.advise(rank, rail, Advice::avoid); });
            dice_.after(length + dice_.up_to(2s), [=, this] { cluster_.advise(rank, rail, Advice::use); });
        }
    }

    void finish()
    {
        if (!cluster_.finish(120s)) {
            if (is_traced_) {
                print_unfinished(cluster_);
            }
            fail("it is stuck, with {} operations unfinished", cluster_.counts.unfinished);
        }
    }

    void await_calm()
    {
        const auto changes = [this] { return cluster_.repairs() + cluster_.closings(); };
        for (long round = 0, before = -1; changes() != before; round++) {
            before = changes();
            if (round == 10) {
                fail("its repairs do not end");
            }
            cluster_.run_for(calm_time);
        }
        for (Rank rank = 0; rank < ranks(); rank++) {
            cluster_[rank].check_window();
        }
        cluster_.run_for(0s);
    }

    void add_to(Totals& totals)
    {
        totals.repairs += cluster_.repairs();
        totals.closings += cluster_.closings();
        totals.aborted_puts += cluster_.counts.aborted_puts;
        totals.failed_opens += cluster_.counts.failed_opens;
        totals.rails_left += cluster_.count_reports(Outcome::left);
        totals.longest_pause = std::max(totals.longest_pause, cluster_.longest_pause());
        totals.long_pauses += cluster_.longest_pause() > max_pause ? 1 : 0;
        for (int rail = 0; rail < cluster_.rail_count(); rail++) {
            const SimulatedRail::Counts& counts = cluster_.rail(rail).counts;
            totals.reads += counts.reads;
            totals.tagged += counts.bulk_transfers - counts.reads;
            totals.sent_ahead += counts.sent_ahead;
            totals.ring_writes += counts.ring_writes;
            totals.late_writes += counts.late_writes;
        }
    }

    MultirailCluster cluster_;
    Timeline& dice_;
    Duration span_ = dice_.happens(50) ? 1s : 6s; // in which faults begin, and messages are sent
    Instant faults_end_ = {};
    bool is_traced_;
};

} // namespace

TEST(thousands_of_fault_schedules_lose_repeat_and_reorder_nothing_and_never_pause_for_long)
{
    unsigned first = 1;
    unsigned last = schedule_count;
    const char* seeds = std::getenv("MOOR_TEST_SEEDS");
    EXPECT(seeds == nullptr || std::sscanf(seeds, "%u %u", &first, &last) == 2);
    Totals totals;
    int failures = 0;
    for (unsigned seed = first; seed <= last; seed++) {
        try {
            Schedule(seed, first == last).run(totals);
        } catch (const Error& error) {
            fmt::print("# schedule {}: {}\n", seed, error.what());
            failures++;
        }
    }
    const long count = last - first + 1;
    fmt::print(
        "# {} schedules: {} repairs, {} rails left, {} links closed, {} failed opens, {} puts aborted, {} "
        "late writes; the longest pause is {:.1f} s, and {} are over 10 s\n",
        count, totals.repairs, totals.rails_left, totals.closings, totals.failed_opens, totals.aborted_puts,
        totals.late_writes, seconds(totals.longest_pause), totals.long_pauses);
    std::fflush(stdout);
    EXPECT(failures == 0);
    if (seeds == nullptr) {
        EXPECT(totals.long_pauses <= count / 1000);
        EXPECT(totals.repairs > 2 * count && totals.closings > count && totals.rails_left > count / 10);
        EXPECT(totals.reads > count && totals.tagged > count && totals.sent_ahead > count);
        EXPECT(totals.ring_writes > count && totals.failed_opens > count / 20);
        EXPECT(totals.aborted_puts > count / 20 && totals.late_writes > count / 20);
    }
}
