#include "io/coverage.hpp"

#include <algorithm>
#include <bit>

namespace moor::io {

void Coverage::add(const datatype::StridedRun& strided)
{
    constexpr std::uint64_t all = ~std::uint64_t{0};
    std::uint64_t* const words = words_.data();
    const std::uint64_t size = strided.size;
    const std::uint64_t stride = strided.stride;
    std::uint64_t first = strided.offset - start_;
    for (Count left = strided.count; left > 0; left--, first += stride) {
        const std::uint64_t last = first + size - 1;
        const std::uint64_t head = all << first % 64;
        const std::uint64_t tail = all >> (63 - last % 64);
        if (first / 64 == last / 64) {
            words[first / 64] |= head & tail;
        } else {
            words[first / 64] |= head;
            std::fill(words + first / 64 + 1, words + last / 64, all);
            words[last / 64] |= tail;
        }
    }
}

// Returns the index of the next bit with this value, or the size if there is none.
Bytes Coverage::find(bool bit, Bytes from) const
{
    const std::uint64_t flip = bit ? 0 : ~std::uint64_t{0};
    std::size_t index = from / 64;
    std::uint64_t word = (words_[index] ^ flip) >> from % 64 << from % 64;
    while (word == 0 && ++index < words_.size()) {
        word = words_[index] ^ flip;
    }
    return word == 0 ? size_ : static_cast<Bytes>(index * 64) + std::countr_zero(word);
}

} // namespace moor::io
