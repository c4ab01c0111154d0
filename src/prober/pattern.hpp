// Test data in which a byte that is lost, moved or left over from another message shows.
#pragma once

#include "util/ids.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace moor::prober {

// Each seed gives an endless stream of bytes. `offset` is the place of `memory` in it.
void fill_pattern(std::span<std::byte> memory, std::uint64_t seed, Bytes offset = 0);

// The index of the first byte that differs from the stream.
std::optional<Bytes> find_mismatch(std::span<const std::byte> memory, std::uint64_t seed, Bytes offset = 0);

} // namespace moor::prober
