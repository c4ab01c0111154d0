// The fuzz targets: each of Moor's own parsers, as a function that takes arbitrary bytes.
#pragma once

#include <span>
#include <string_view>

namespace moor::fuzz {

struct Target {
    const char* name;
    void (*read)(std::string_view input); // may throw an Error, and nothing else
};

std::span<const Target> targets();

// Returns whether the input was accepted.
bool feed(const Target& target, std::string_view input);

} // namespace moor::fuzz
