#include "plan/counters.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace moor::plan {

std::vector<Counter> counters_that_rose(std::span<const Counter> before, std::span<const Counter> after)
{
    std::vector<Counter> risen;
    for (const Counter& counter : after) {
        const auto earlier = std::ranges::find(before, counter.name, &Counter::name);
        if (earlier != before.end() && counter.value > earlier->value) {
            risen.push_back({counter.name, counter.value - earlier->value});
        }
    }
    return risen;
}

std::string describe_counters(std::span<const Counter> risen)
{
    std::string text;
    for (const Counter& counter : risen) {
        text += fmt::format("{}{} +{}", text.empty() ? "" : ", ", counter.name, counter.value);
    }
    return text;
}

} // namespace moor::plan
