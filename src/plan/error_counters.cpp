#include "plan/error_counters.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace moor::plan {

std::vector<ErrorCounter> counters_that_rose(std::span<const ErrorCounter> before,
                                             std::span<const ErrorCounter> after)
{
    std::vector<ErrorCounter> risen;
    for (const ErrorCounter& counter : after) {
        const auto earlier = std::ranges::find(before, counter.name, &ErrorCounter::name);
        if (earlier != before.end() && counter.value > earlier->value) {
            risen.push_back({counter.name, counter.value - earlier->value});
        }
    }
    return risen;
}

std::string describe_counters(std::span<const ErrorCounter> risen)
{
    std::string text;
    for (const ErrorCounter& counter : risen) {
        text += fmt::format("{}{} +{}", text.empty() ? "" : ", ", counter.name, counter.value);
    }
    return text;
}

} // namespace moor::plan
