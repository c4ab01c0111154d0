// Floods of unexpected messages: pausing their senders, and finding the sends that those defer.
#include "testsuite/unit/engine/messages.hpp"

#include <malloc.h>

#include <deque>

using namespace moor;
using namespace moor::engine;
using namespace moor::unit;

namespace {

constexpr int flood_length = 40000;
constexpr Tuning tight = {.unexpected_limit = 64 * KiB, .max_rts_in_pause = 10};

// What is on its way when a sender learns of its pause comes on top of the limit.
constexpr Bytes most_unexpected = 3 * MiB;

void send_flood(Cluster& cluster, std::deque<Send>& sends, Rank from, Rank to)
{
    for (int tag = 0; tag < flood_length; tag++) {
        sends.emplace_back(cluster, from, to, tag, payload_of(tag, 8));
    }
}

std::uint64_t packets_of(Cluster& cluster)
{
    const auto of = [](const channel::Traffic& traffic) {
        return traffic.shm_packets + traffic.network_packets;
    };
    return of(cluster[0].traffic()) + of(cluster[1].traffic());
}

// Random sends to rank 0, which receives and makes both kinds of probe at random. A message's size is its id.
class RandomTraffic {
public:
    RandomTraffic(unsigned seed, const Tuning& tuning)
        : cluster_({0, 0, 1, 2}, NetworkModel::adverse(seed), tuning), random_(seed), tags_(1 + seed % 7)
    {
    }

    void act(int percent_sends)
    {
        if (below(100) < percent_sends) {
            below(20) == 0 ? cancel_send() : send();
        } else if (const int choice = below(10); choice < 6) {
            post(some_pattern());
        } else if (choice < 9) {
            probe(some_pattern(), choice == 8);
        } else if (!receives_.empty()) {
            cluster_[0].cancel(receives_[receives_.size() - 1 - below(std::min<int>(receives_.size(), 20))]);
        }
        for (int polls = below(4); polls > 0; polls--) {
            cluster_[below(cluster_.size())].progress();
        }
    }

    // At rest, nothing that could match is left unmatched, and a probe finds whatever is left.
    void expect_nothing_stuck()
    {
        cluster_.run_until_quiet();
        for (const RandomReceive& receive : receives_) {
            EXPECT(receive.done || !is_any_left(receive.pattern));
        }
        const Envelope pattern = some_pattern();
        probe(pattern, false);
        cluster_.run_until_quiet();
        EXPECT(probe(pattern, false) == is_any_left(pattern));
    }

    void expect_all_to_arrive_in_order()
    {
        for (std::uint64_t sub = 0; sub < 2; sub++) {
            while (is_any_left({Context().subcontext(sub), any_source, any_tag})) {
                post({Context().subcontext(sub), any_source, any_tag});
                cluster_.run_until_quiet();
            }
        }
        const std::vector<int> receive_of = find_receives();
        for (int id = 0; id < std::ssize(sends_); id++) {
            EXPECT(sends_[id].done && is_cancelled(sends_[id]) == (receive_of[id] == none));
        }
        const auto expect_first_in_line = [&](const Envelope& pattern, int id, int position) {
            const Envelope& envelope = sends_[id].envelope;
            EXPECT(matches(pattern, envelope) && (receive_of[id] >= position || is_cancelled(sends_[id])));
            for (int earlier = 0; earlier < id; earlier++) {
                const Envelope& other = sends_[earlier].envelope;
                EXPECT(other.source != envelope.source || !matches(pattern, other) ||
                       receive_of[earlier] < position);
            }
        };
        for (const ProbeResult& result : probe_results_) {
            expect_first_in_line(result.pattern, result.id, result.receives_before);
        }
        for (int id = 0; id < std::ssize(sends_); id++) {
            if (const int position = receive_of[id]; position != none) {
                expect_first_in_line(receives_[position].pattern, id, position);
                EXPECT(std::ranges::equal(sends_[id].bytes, std::span(receives_[position].bytes).first(id)));
            }
        }
    }

private:
    static constexpr int none = -1;
    static constexpr Bytes max_sends = 1500;

    struct RandomSend : Transfer {
        std::vector<std::byte> bytes;
    };

    struct RandomReceive : Transfer {
        Envelope pattern;
        std::vector<std::byte> bytes = std::vector<std::byte>(max_sends);
    };

    struct ProbeResult {
        Envelope pattern;
        int id;
        int receives_before;
    };

    static bool matches(const Envelope& pattern, const Envelope& envelope)
    {
        return pattern.context == envelope.context &&
               (pattern.source == any_source || pattern.source == envelope.source) &&
               (pattern.tag == any_tag || pattern.tag == envelope.tag);
    }

    static bool is_cancelled(const Transfer& transfer)
    {
        return transfer.done && transfer.status.outcome == Outcome::cancelled;
    }

    int below(int limit) { return static_cast<int>(random_() % limit); }
    Envelope some_envelope()
    {
        return {Context().subcontext(below(2)), below(cluster_.size()), below(tags_)};
    }

    Envelope some_pattern()
    {
        const Envelope envelope = some_envelope();
        return {envelope.context, below(4) == 0 ? any_source : envelope.source,
                below(4) == 0 ? any_tag : envelope.tag};
    }

    void send()
    {
        const auto id = static_cast<int>(sends_.size());
        RandomSend& message = sends_.emplace_back();
        message.bytes = payload_of(id, id);
        const Envelope envelope = some_envelope();
        cluster_[envelope.source].start_send(message, PeerId(0), envelope,
                                             datatype::plain_bytes(message.bytes.data(), id),
                                             below(5) == 0 ? SendMode::synchronous : SendMode::standard);
    }

    void cancel_send()
    {
        if (!sends_.empty()) {
            RandomSend& message = sends_[below(static_cast<int>(sends_.size()))];
            cluster_[message.envelope.source].cancel(message);
        }
    }

    void post(const Envelope& pattern, UnexpectedMessage* probed = nullptr)
    {
        RandomReceive& receive = receives_.emplace_back();
        receive.pattern = pattern;
        const auto buffer = datatype::plain_bytes(receive.bytes.data(), max_sends);
        probed != nullptr ? cluster_[0].start_receive(receive, *probed, buffer)
                          : cluster_[0].start_receive(receive, pattern, buffer);
    }

    bool probe(const Envelope& pattern, bool is_matched_probe)
    {
        const std::optional<Status> found = cluster_[0].probe(pattern);
        if (found) {
            probe_results_.push_back(
                {pattern, static_cast<int>(found->size), static_cast<int>(receives_.size())});
        }
        if (UnexpectedMessage* probed = is_matched_probe ? cluster_[0].matched_probe(pattern) : nullptr) {
            EXPECT(found && probed->size == found->size);
            post(pattern, probed);
        }
        return found.has_value();
    }

    std::vector<int> find_receives() const
    {
        std::vector<int> receive_of(sends_.size(), none);
        for (int position = 0; position < std::ssize(receives_); position++) {
            if (receives_[position].done && !is_cancelled(receives_[position])) {
                EXPECT(std::exchange(receive_of[receives_[position].status.size], position) == none);
            }
        }
        return receive_of;
    }

    bool is_any_left(const Envelope& pattern) const
    {
        const std::vector<int> receive_of = find_receives();
        for (int id = 0; id < std::ssize(sends_); id++) {
            const RandomSend& message = sends_[id];
            if (matches(pattern, message.envelope) && receive_of[id] == none && !is_cancelled(message)) {
                return true;
            }
        }
        return false;
    }

    std::deque<RandomSend> sends_;
    std::deque<RandomReceive> receives_;
    std::vector<ProbeResult> probe_results_;
    Cluster cluster_;
    std::minstd_rand random_;
    int tags_;
};

} // namespace

TEST(a_flood_stops_at_the_limit_and_resumes_in_order)
{
    constexpr Bytes size = 450; // a longer one may wait for its receive, if the link is short of buffers
    constexpr unsigned count = 8000;
    const auto flood = [](Cluster& cluster) {
        std::deque<Send> sends;
        const auto send_while_possible = [&] {
            while (sends.size() < count && (sends.empty() || sends.back().done)) {
                sends.emplace_back(cluster, 0, 1, 0, payload_of(sends.size(), size));
            }
        };
        for (int idle = 0; idle < 200; idle = cluster.step() ? 0 : idle + 1) {
            send_while_possible();
        }
        EXPECT(sends.size() < count / 2);
        EXPECT(cluster[1].unexpected_bytes() > MiB && cluster[1].unexpected_bytes() < 2 * MiB);

        for (unsigned number = 0; number < count; number++) {
            Receive receive(cluster, 1, 0, 0, size);
            cluster.run_until([&] { return send_while_possible(), receive.done; });
            EXPECT(receive.holds(payload_of(number, size)));
        }
        cluster.run_until_quiet();
        Send afterwards(cluster, 0, 1, 0, payload_of(1, size));
        cluster.run_until([&] { return afterwards.done; });
    };
    on_every_path(flood, {.unexpected_limit = MiB});
}

TEST(a_flood_of_pending_sends_stays_at_the_sender_and_each_is_found_with_a_few_packets)
{
    const auto flood = [](Cluster& cluster) {
        std::deque<Send> sends;
        send_flood(cluster, sends, 0, 1);
        cluster.run_until_quiet();
        const std::uint64_t packets_before = packets_of(cluster);
        constexpr int sought = 500;
        for (int tag = flood_length - 1; tag >= flood_length - sought; tag--) {
            if (tag % 2 == 0) {
                cluster.run_until([&] { return cluster[1].probe({{}, any_source, tag}).has_value(); });
            }
            Receive receive(cluster, 1, tag % 3 == 0 ? any_source : 0, tag, 8);
            cluster.run_until([&] { return receive.done && sends[tag].done; });
            EXPECT(receive.holds(sends[tag].bytes));
        }
        EXPECT(packets_of(cluster) - packets_before < 20 * sought);

        for (int tag = 0; tag < flood_length - sought; tag++) {
            EXPECT(cluster[1].unexpected_bytes() < most_unexpected);
            Receive receive(cluster, 1, 0, any_tag, 8);
            cluster.run_until([&] { return receive.done; });
            EXPECT(receive.status.tag == tag && receive.holds(sends[tag].bytes));
        }
        cluster.run_until([&] { return std::ranges::all_of(sends, &Send::done); });
    };
    on_every_path(flood, tight);
}

TEST(two_ranks_that_flood_each_other_both_pause)
{
    const auto flood = [](Cluster& cluster) {
        std::deque<Send> sends;
        send_flood(cluster, sends, 0, 1);
        send_flood(cluster, sends, 1, 0);
        cluster.run_until_quiet();
        EXPECT(cluster[0].unexpected_bytes() < most_unexpected);
        EXPECT(cluster[1].unexpected_bytes() < most_unexpected);
    };
    on_every_path(flood, tight);
}

TEST(a_probe_that_finds_nothing_in_a_flood_stops_sending)
{
    const auto flood = [](Cluster& cluster) {
        std::deque<Send> sends;
        send_flood(cluster, sends, 0, 1);
        const auto probe = [&] { return cluster[1].probe({{}, 0, flood_length}).has_value(); };
        cluster.run_until_quiet();
        EXPECT(!probe());
        cluster.run_until_quiet();
        EXPECT(!probe() && !cluster.step());
        sends.emplace_back(cluster, 0, 1, flood_length, payload_of(1, 8));
        cluster.run_until(probe);
    };
    on_every_path(flood, tight);
}

TEST(a_long_pause_keeps_no_records_of_receives_and_contexts_that_are_gone)
{
    Cluster cluster({0, 0}, {}, tight);
    std::deque<Send> sends;
    send_flood(cluster, sends, 0, 1);
    cluster.run_until_quiet();
    Receive waiting(cluster, 1, 0, flood_length, 8);
    const std::size_t heap_before = mallinfo2().uordblks;
    const Bytes unexpected_before = cluster[1].unexpected_bytes();
    for (int round = 1; round <= 50000; round++) {
        Receive cancelled(cluster, 1, any_source, flood_length + round, 8);
        cluster[1].cancel(cancelled);
        EXPECT(!cluster[1].probe({{}, 0, 2 * flood_length + round}));

        const Envelope envelope = {cluster[0].new_context(), 0, 0};
        Transfer send;
        Transfer receive;
        cluster[0].start_send(send, PeerId(1), envelope, {});
        cluster[1].start_receive(receive, envelope, {});
        cluster.run_until([&] { return send.done && receive.done; });
    }
    EXPECT(mallinfo2().uordblks < heap_before + 4 * MiB);
    EXPECT(cluster[1].unexpected_bytes() == unexpected_before);
    sends.emplace_back(cluster, 0, 1, flood_length, payload_of(1, 8));
    cluster.run_until([&] { return waiting.done; });
}

TEST(deferred_sends_match_in_the_standards_order_whatever_is_posted_probed_or_cancelled)
{
    for (unsigned seed = 1; seed <= (is_sanitized ? 24 : 120); seed++) {
        RandomTraffic traffic(seed, {.unexpected_limit = seed % 3 * 8 * KiB,
                                     .max_rts_in_pause = static_cast<int>(seed % 2 * 3),
                                     .min_record_budget = seed % 4 < 2 ? 12 : 4096,
                                     .single_copy = seed % 5 != 0});
        for (int phase = 0; phase < 10; phase++) {
            for (int action = 0; action < 120; action++) {
                traffic.act(phase % 2 == 0 ? 85 : 10 + seed % 4 * 10);
            }
            if (phase % 3 == 0) {
                traffic.expect_nothing_stuck();
            }
        }
        traffic.expect_all_to_arrive_in_order();
    }
}
