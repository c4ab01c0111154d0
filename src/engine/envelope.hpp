// What a message is matched by.
#pragma once

#include "util/ids.hpp"

#include <compare>

namespace moor::engine {

// Keeps one communicator's messages apart from all others. It is unique by construction: one process
// makes it (Engine::new_context) and tells the rest, so there is no agreement protocol and no ceiling.
struct Context {
    std::uint64_t origin = 0; // the maker's job, which is random, plus its rank
    std::uint64_t serial = 0; // a multiple of `lanes`, plus the lane

    // Each context comes with a few more, for traffic that must not meet the user's.
    static constexpr std::uint64_t subcontexts = 4;
    Context subcontext(std::uint64_t index) const { return {origin, serial + index}; }

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads what the compiler generates
    friend auto operator<=>(const Context&, const Context&) = default;
};

// Wildcards, for receives and probes. Any other value is an ordinary tag, negative ones included.
constexpr Rank any_source = -2;
constexpr int any_tag = -1;

struct Envelope {
    Context context;
    Rank source = 0; // the sender's rank in the communicator
    int tag = 0;

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads what the compiler generates
    friend auto operator<=>(const Envelope&, const Envelope&) = default;
};

} // namespace moor::engine
