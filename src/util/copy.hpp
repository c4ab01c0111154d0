// Copies message data. Most messages are short, so those sizes are handled inline, without a call.
#pragma once

#include "util/ids.hpp"

#include <cstddef>
#include <cstring>

namespace moor {

// Copies at least `long_copy_threshold` bytes, with the method that is fastest on this CPU.
constexpr Bytes long_copy_threshold = 2 * KiB;
void copy_long(std::byte* to, const std::byte* from, Bytes size);

// Like memcpy, but the pointers may be null if the size is zero.
inline void copy_bytes(std::byte* to, const std::byte* from, Bytes size)
{
    const auto copy_both_ends = [=](Bytes width) {
        std::memcpy(to, from, width);
        std::memcpy(to + size - width, from + size - width, width);
    };
    if (size > 32 && size < long_copy_threshold) {
        std::memcpy(to, from, size);
    } else if (size > 32) {
        copy_long(to, from, size);
    } else if (size > 16) {
        copy_both_ends(16);
    } else if (size >= 8) {
        copy_both_ends(8);
    } else if (size >= 4) {
        copy_both_ends(4);
    } else if (size >= 2) {
        copy_both_ends(2);
    } else if (size == 1) {
        *to = *from;
    }
}

// Like memmove, but the pointers may be null if the size is zero.
inline void move_bytes(std::byte* to, const std::byte* from, Bytes size)
{
    if (size == 8) {
        std::memmove(to, from, 8);
    } else if (size == 4) {
        std::memmove(to, from, 4);
    } else if (size != 0) {
        std::memmove(to, from, size);
    }
}

} // namespace moor
