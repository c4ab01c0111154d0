#include "boot/allocation.hpp"

#include "base/text.hpp"
#include "plan/names.hpp"

#include <algorithm>

namespace moor::boot {

std::vector<Rank> parse_node_counts(std::string_view text)
{
    constexpr std::int64_t most = 1 << 20;
    std::vector<Rank> counts;
    for (const std::string& run : plan::split(text, ",")) {
        const std::vector<std::string> numbers = plan::split(run, "(x)");
        const std::int64_t count = numbers.empty() ? 0 : parse_integer(numbers[0]).value_or(0);
        const std::int64_t nodes = numbers.size() == 1   ? 1
                                   : numbers.size() == 2 ? parse_integer(numbers[1]).value_or(0)
                                                         : 0;
        if (count < 1 || count > most || nodes < 1 || nodes > most - std::ssize(counts)) {
            return {};
        }
        counts.insert(counts.end(), nodes, count);
    }
    return counts;
}

Rank default_universe(const Environment& environment, Rank size)
{
    const auto text = [&](const char* name) { return variable(environment, name).value_or(""); };
    const auto width = std::max<std::int64_t>(1, parse_integer(text("SLURM_CPUS_PER_TASK")).value_or(1));
    const std::vector<Rank> nodes = parse_node_counts(text("SLURM_JOB_CPUS_PER_NODE"));
    std::int64_t slots = nodes.empty() ? cpus_of(getpid()).size() : 0;
    for (const Rank cpus : nodes) {
        slots += cpus / width;
    }
    return std::clamp<std::int64_t>(slots, size, INT32_MAX);
}

} // namespace moor::boot
