// The descriptors on which a thread can sleep until a channel's links need to be polled.
#pragma once

#include "util/ids.hpp"

#include <array>
#include <span>

namespace moor::channel {

struct WaitDescriptors {
    std::array<int, max_rails> numbers = {};
    std::size_t count = 0;
    bool covers_all_links = true; // if not, a packet may arrive and wake nobody

    std::span<const int> all() const { return {numbers.data(), count}; }
};

} // namespace moor::channel
