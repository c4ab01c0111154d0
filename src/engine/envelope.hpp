// What a message is matched by: its context, source and tag.
#pragma once

#include "util/ids.hpp"

#include <compare>

namespace moor::engine {

// Keeps one communicator's messages apart from all others. It is unique by construction: one process creates
// it (Engine::new_context) and sends it to the rest, so there is no agreement protocol and no ceiling.
struct Context {
    std::uint64_t origin = 0; // the creator's job id, which is random, plus its rank
    std::uint64_t serial = 0; // a multiple of `subcontexts`, plus the index of the subcontext

    // Each context comes with a few more, for the library's traffic, which must not match the program's.
    static constexpr std::uint64_t subcontexts = 4;
    Context subcontext(std::uint64_t index) const { return {origin, serial + index}; }

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads what the compiler generates
    friend auto operator<=>(const Context&, const Context&) = default;
};

// Wildcards, for receives and probes. Any other value is an ordinary tag, negative ones included.
constexpr Rank any_source = -2;
constexpr int any_tag = -1;

// A *pattern* is the envelope of a receive or a probe, which may have wildcards.
struct Envelope {
    Context context;
    Rank source = 0; // the sender's rank in the communicator
    int tag = 0;

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads what the compiler generates
    friend auto operator<=>(const Envelope&, const Envelope&) = default;
};

} // namespace moor::engine
