// The error counters of a NIC port, and how much they have risen between two readings.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace moor::plan {

struct ErrorCounter {
    std::string name; // the name of its file in sysfs
    std::uint64_t value = 0;

    friend bool operator==(const ErrorCounter&, const ErrorCounter&) = default;

    void fields(auto& visit)
    {
        visit("name", name);
        visit("value", value);
    }
};

// Returns the counters that are higher in `after`. Each one's value is the increase.
std::vector<ErrorCounter> counters_that_rose(std::span<const ErrorCounter> before,
                                             std::span<const ErrorCounter> after);

// Such as "link_downed +1, symbol_error +12". Empty if there are no counters.
std::string describe_counters(std::span<const ErrorCounter> risen);

} // namespace moor::plan
