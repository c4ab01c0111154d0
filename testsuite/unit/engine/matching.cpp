#include "engine/matcher.hpp"
#include "testsuite/unit/unit.hpp"

#include <algorithm>
#include <deque>
#include <random>

using namespace moor;
using namespace moor::engine;

namespace {

bool matches(const Envelope& pattern, const Envelope& envelope)
{
    return pattern.context == envelope.context &&
           (pattern.source == any_source || pattern.source == envelope.source) &&
           (pattern.tag == any_tag || pattern.tag == envelope.tag);
}

// The standard's rule, by linear search: removes and gives the oldest entry that fits.
template <class Entry, class Fits>
Entry* take_first(std::vector<Entry*>& entries, Fits fits)
{
    const auto found = std::find_if(entries.begin(), entries.end(), fits);
    if (found == entries.end()) {
        return nullptr;
    }
    Entry* entry = *found;
    entries.erase(found);
    return entry;
}

} // namespace

TEST(the_matcher_agrees_with_a_linear_search)
{
    for (unsigned seed = 1; seed <= 60; seed++) {
        std::minstd_rand random(seed);
        const auto below = [&](unsigned limit) { return static_cast<int>(random() % limit); };
        Matcher matcher;
        std::deque<Transfer> receives;
        std::deque<UnexpectedMessage> messages;
        std::vector<Transfer*> posted;
        std::vector<UnexpectedMessage*> stored;

        for (int action = 0; action < 3000; action++) {
            Envelope envelope = {{random() % 2, random() % 2}, below(4), below(1 + seed)};
            const int arrival_percent = action / 500 % 2 == 0 ? 70 : 25;
            if (below(100) < arrival_percent) {
                Transfer* expected =
                    take_first(posted, [&](auto* one) { return matches(one->envelope, envelope); });
                EXPECT(matcher.take_receive(envelope) == expected);
                if (expected == nullptr) {
                    stored.push_back(&messages.emplace_back());
                    stored.back()->envelope = envelope;
                    matcher.store(*stored.back());
                }
            } else if (below(10) == 0 && !posted.empty()) {
                const auto victim = posted.begin() + below(posted.size());
                matcher.remove_receive(**victim);
                posted.erase(victim);
            } else {
                envelope.source = below(4) == 0 ? any_source : envelope.source;
                envelope.tag = below(4) == 0 ? any_tag : envelope.tag;
                UnexpectedMessage* expected =
                    take_first(stored, [&](auto* one) { return matches(envelope, one->envelope); });
                EXPECT(matcher.find_message(envelope) == expected);
                if (expected != nullptr) {
                    matcher.remove(*expected);
                } else {
                    posted.push_back(&receives.emplace_back());
                    posted.back()->envelope = envelope;
                    matcher.post(*posted.back());
                }
            }
            EXPECT(matcher.receive_count() == std::ssize(posted) &&
                   matcher.message_count() == std::ssize(stored));
        }
    }
}

TEST(a_hundred_thousand_tags_spread_over_the_buckets)
{
    // Chains stay short, which is what makes matching constant-time.
    for (const int stride : {1, 1024, 10000}) {
        QueueTable table;
        std::vector<QueueEntry> entries(100000);
        for (int index = 0; index < std::ssize(entries); index++) {
            entries[index].envelope = {{77, 4}, index % 3, index * stride};
            table.push(entries[index]);
        }
        long steps = 0;
        for (const QueueEntry& entry : entries) {
            EXPECT(*table.find(entry.envelope) == &entry);
            for (const QueueEntry* next = &entry; next != nullptr; next = next->next_in_bucket) {
                steps++;
            }
        }
        EXPECT(steps < 2 * std::ssize(entries));
    }
}
