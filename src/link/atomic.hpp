// The atomic operations that a NIC may offer. Each acts on one aligned element, and fetches its old value.
#pragma once

#include <cstdint>

namespace moor::link {

struct AtomicKind {
    enum class Operator : std::uint8_t {
        read,
        write,
        compare_swap,
        min,
        max,
        sum,
        product,
        logical_and,
        logical_or,
        logical_xor,
        bitwise_and,
        bitwise_or,
        bitwise_xor,
    };
    enum class Type : std::uint8_t { signed_integer, unsigned_integer, floating };

    Operator operation;
    Type type;
    std::uint8_t size; // 1, 2, 4 or 8 bytes
};

} // namespace moor::link
