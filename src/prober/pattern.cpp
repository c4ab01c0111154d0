#include "prober/pattern.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace moor::prober {

void fill_pattern(std::span<std::byte> memory, std::uint64_t seed, Bytes offset)
{
    constexpr Bytes word_size = sizeof(std::uint64_t);
    std::byte* next = memory.data();
    for (const Bytes end = offset + std::ssize(memory); offset < end;) {
        std::uint64_t word = (seed << 32 ^ (offset / word_size + 1)) * 0x9e3779b97f4a7c15;
        word ^= word >> 32;
        const Bytes skipped = offset % word_size;
        Bytes size = word_size;
        if (skipped == 0 && end - offset >= word_size) [[likely]] {
            std::memcpy(next, &word, word_size);
        } else {
            size = std::min(word_size - skipped, end - offset);
            std::memcpy(next, reinterpret_cast<const std::byte*>(&word) + skipped, size);
        }
        next += size;
        offset += size;
    }
}

std::optional<Bytes> find_mismatch(std::span<const std::byte> memory, std::uint64_t seed, Bytes offset)
{
    std::array<std::byte, 4 * KiB> expected;
    for (Bytes done = 0; done < std::ssize(memory); done += std::ssize(expected)) {
        const auto part = memory.subspan(done, std::min(expected.size(), memory.size() - done));
        fill_pattern(std::span(expected).first(part.size()), seed, offset + done);
        if (std::memcmp(part.data(), expected.data(), part.size()) != 0) {
            return done + (std::mismatch(part.begin(), part.end(), expected.begin()).first - part.begin());
        }
    }
    return std::nullopt;
}

} // namespace moor::prober
