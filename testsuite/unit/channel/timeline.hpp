// The clock of a simulation, its future events, its random numbers, and the first rule that it has broken.
#pragma once

#include "util/clock.hpp"

#include <functional>
#include <map>
#include <random>
#include <string>

namespace moor::unit {

using namespace std::chrono_literals;

class Timeline {
public:
    static constexpr Instant start{1h};

    explicit Timeline(unsigned seed) : random_(seed * 7919) {}

    Instant now() const { return now_; }
    void at(Instant when, std::function<void()> action) { events_.emplace(when, std::move(action)); }
    void after(Duration delay, std::function<void()> action) { at(now_ + delay, std::move(action)); }
    Instant next_event() const { return events_.empty() ? Instant::max() : events_.begin()->first; }

    // To a time that is not after `next_event`.
    void advance(Instant to)
    {
        now_ = std::max(now_, to);
        while (next_event() <= now_) {
            events_.extract(events_.begin()).mapped()();
        }
    }

    int below(long limit) { return int(random_() % limit); }
    bool happens(int percent) { return percent != 0 && below(100) < percent; }
    Duration up_to(Duration limit) { return limit == 0s ? limit : limit * below(1001) / 1000; }

    // It does not throw, because a channel would take that for a fault of its link.
    void require(bool holds, const char* rule)
    {
        if (!holds && broken_rule_ == nullptr) {
            broken_rule_ = rule;
        }
    }

    const char* broken_rule() const { return broken_rule_; }

private:
    Instant now_ = start;
    std::multimap<Instant, std::function<void()>> events_;
    std::minstd_rand random_;
    const char* broken_rule_ = nullptr;
};

} // namespace moor::unit
