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

void pour(Cluster& cluster, std::deque<Send>& sends, Rank from, Rank to)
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

// Random sends to rank 0, which receives, probes and claims at random. A message's size is its name.
class Scramble {
public:
    Scramble(unsigned seed, const Tuning& tuning)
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
            look(some_pattern(), choice == 8);
        } else if (!takers_.empty()) {
            cluster_[0].cancel(takers_[takers_.size() - 1 - below(std::min<int>(takers_.size(), 20))]);
        }
        for (int turns = below(4); turns > 0; turns--) {
            cluster_[below(cluster_.size())].progress();
        }
    }

    // At rest, nothing that could match is left unmatched, and a probe finds whatever is left.
    void expect_nothing_stuck()
    {
        cluster_.run_until_quiet();
        for (const Taker& taker : takers_) {
            EXPECT(taker.done || !is_any_left(taker.pattern));
        }
        const Envelope pattern = some_pattern();
        look(pattern, false);
        cluster_.run_until_quiet();
        EXPECT(look(pattern, false) == is_any_left(pattern));
    }

    void expect_all_to_arrive_in_order()
    {
        for (std::uint64_t lane = 0; lane < 2; lane++) {
            while (is_any_left({Context().subcontext(lane), any_source, any_tag})) {
                post({Context().subcontext(lane), any_source, any_tag});
                cluster_.run_until_quiet();
            }
        }
        const std::vector<int> taker_of = find_takers();
        for (int name = 0; name < std::ssize(letters_); name++) {
            EXPECT(letters_[name].done && is_cancelled(letters_[name]) == (taker_of[name] == nobody));
        }
        const auto expect_first_in_line = [&](const Envelope& pattern, int name, int place) {
            const Envelope& envelope = letters_[name].envelope;
            EXPECT(matches(pattern, envelope) && (taker_of[name] >= place || is_cancelled(letters_[name])));
            for (int earlier = 0; earlier < name; earlier++) {
                const Envelope& rival = letters_[earlier].envelope;
                EXPECT(rival.source != envelope.source || !matches(pattern, rival) ||
                       taker_of[earlier] < place);
            }
        };
        for (const Sighting& sighting : sightings_) {
            expect_first_in_line(sighting.pattern, sighting.name, sighting.takers_before);
        }
        for (int name = 0; name < std::ssize(letters_); name++) {
            if (const int place = taker_of[name]; place != nobody) {
                expect_first_in_line(takers_[place].pattern, name, place);
                EXPECT(std::ranges::equal(letters_[name].bytes, std::span(takers_[place].bytes).first(name)));
            }
        }
    }

private:
    static constexpr int nobody = -1;
    static constexpr Bytes most_letters = 1500;

    struct Letter : Transfer {
        std::vector<std::byte> bytes;
    };

    struct Taker : Transfer {
        Envelope pattern;
        std::vector<std::byte> bytes = std::vector<std::byte>(most_letters);
    };

    struct Sighting {
        Envelope pattern;
        int name;
        int takers_before;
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
        const auto name = static_cast<int>(letters_.size());
        Letter& letter = letters_.emplace_back();
        letter.bytes = payload_of(name, name);
        const Envelope envelope = some_envelope();
        cluster_[envelope.source].start_send(letter, PeerId(0), envelope,
                                             datatype::plain_bytes(letter.bytes.data(), name),
                                             below(5) == 0 ? SendMode::synchronous : SendMode::standard);
    }

    void cancel_send()
    {
        if (!letters_.empty()) {
            Letter& letter = letters_[below(static_cast<int>(letters_.size()))];
            cluster_[letter.envelope.source].cancel(letter);
        }
    }

    void post(const Envelope& pattern, UnexpectedMessage* claimed = nullptr)
    {
        Taker& taker = takers_.emplace_back();
        taker.pattern = pattern;
        const auto buffer = datatype::plain_bytes(taker.bytes.data(), most_letters);
        claimed != nullptr ? cluster_[0].start_receive(taker, *claimed, buffer)
                           : cluster_[0].start_receive(taker, pattern, buffer);
    }

    bool look(const Envelope& pattern, bool claims)
    {
        const std::optional<Status> found = cluster_[0].probe(pattern);
        if (found) {
            sightings_.push_back({pattern, static_cast<int>(found->size), static_cast<int>(takers_.size())});
        }
        if (UnexpectedMessage* claimed = claims ? cluster_[0].matched_probe(pattern) : nullptr) {
            EXPECT(found && claimed->size == found->size);
            post(pattern, claimed);
        }
        return found.has_value();
    }

    std::vector<int> find_takers() const
    {
        std::vector<int> taker_of(letters_.size(), nobody);
        for (int place = 0; place < std::ssize(takers_); place++) {
            if (takers_[place].done && !is_cancelled(takers_[place])) {
                EXPECT(std::exchange(taker_of[takers_[place].status.size], place) == nobody);
            }
        }
        return taker_of;
    }

    bool is_any_left(const Envelope& pattern) const
    {
        const std::vector<int> taker_of = find_takers();
        for (int name = 0; name < std::ssize(letters_); name++) {
            const Letter& letter = letters_[name];
            if (matches(pattern, letter.envelope) && taker_of[name] == nobody && !is_cancelled(letter)) {
                return true;
            }
        }
        return false;
    }

    std::deque<Letter> letters_;
    std::deque<Taker> takers_;
    std::vector<Sighting> sightings_;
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
        pour(cluster, sends, 0, 1);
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
        pour(cluster, sends, 0, 1);
        pour(cluster, sends, 1, 0);
        cluster.run_until_quiet();
        EXPECT(cluster[0].unexpected_bytes() < most_unexpected);
        EXPECT(cluster[1].unexpected_bytes() < most_unexpected);
    };
    on_every_path(flood, tight);
}

TEST(a_probe_that_finds_nothing_in_a_flood_comes_to_rest)
{
    const auto flood = [](Cluster& cluster) {
        std::deque<Send> sends;
        pour(cluster, sends, 0, 1);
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
    pour(cluster, sends, 0, 1);
    cluster.run_until_quiet();
    Receive patient(cluster, 1, 0, flood_length, 8);
    const std::size_t heap_before = mallinfo2().uordblks;
    const Bytes unexpected_before = cluster[1].unexpected_bytes();
    for (int turn = 1; turn <= 50000; turn++) {
        Receive cancelled(cluster, 1, any_source, flood_length + turn, 8);
        cluster[1].cancel(cancelled);
        EXPECT(!cluster[1].probe({{}, 0, 2 * flood_length + turn}));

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
    cluster.run_until([&] { return patient.done; });
}

TEST(withheld_sends_match_in_the_standards_order_whatever_is_posted_probed_or_cancelled)
{
    for (unsigned seed = 1; seed <= 120; seed++) {
        Scramble scramble(seed, {.unexpected_limit = seed % 3 * 8 * KiB,
                                 .max_rts_in_pause = static_cast<int>(seed % 2 * 3),
                                 .min_record_budget = seed % 4 < 2 ? 12 : 4096,
                                 .single_copy = seed % 5 != 0});
        for (int phase = 0; phase < 10; phase++) {
            for (int action = 0; action < 120; action++) {
                scramble.act(phase % 2 == 0 ? 85 : 10 + seed % 4 * 10);
            }
            if (phase % 3 == 0) {
                scramble.expect_nothing_stuck();
            }
        }
        scramble.expect_all_to_arrive_in_order();
    }
}
