// The parsers that are written here, each as a function of any bytes.
#pragma once

#include <span>
#include <string_view>

namespace moor::fuzz {

struct Target {
    const char* name;
    void (*read)(std::string_view input); // may throw an Error, and nothing else
};

std::span<const Target> targets();

// Tells whether the input was accepted.
bool feed(const Target& target, std::string_view input);

} // namespace moor::fuzz
