// The error counters of a port, and which of them have risen.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace moor::plan {

struct Counter {
    std::string name; // of its file in sysfs
    std::uint64_t value = 0;

    friend bool operator==(const Counter&, const Counter&) = default;

    void fields(auto& visit)
    {
        visit("name", name);
        visit("value", value);
    }
};

// Each with the amount that it rose by.
std::vector<Counter> counters_that_rose(std::span<const Counter> before, std::span<const Counter> after);

// "link_downed +1, symbol_error +12". Empty for none.
std::string describe_counters(std::span<const Counter> risen);

} // namespace moor::plan
