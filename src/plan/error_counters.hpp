// The error counters of a port, and which of them have risen.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace moor::plan {

struct ErrorCounter {
    std::string name; // of its file in sysfs
    std::uint64_t value = 0;

    friend bool operator==(const ErrorCounter&, const ErrorCounter&) = default;

    void fields(auto& visit)
    {
        visit("name", name);
        visit("value", value);
    }
};

// Each with the amount that it rose by.
std::vector<ErrorCounter> counters_that_rose(std::span<const ErrorCounter> before,
                                             std::span<const ErrorCounter> after);

// "link_downed +1, symbol_error +12". Empty for none.
std::string describe_counters(std::span<const ErrorCounter> risen);

} // namespace moor::plan
