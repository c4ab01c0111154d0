#include "util/copy.hpp"
#include "testsuite/unit/unit.hpp"

#include <algorithm>
#include <random>
#include <vector>

using namespace moor;

TEST(a_copy_of_any_size_and_alignment_writes_its_bytes_and_no_others)
{
    constexpr Bytes margin = 128;
    std::minstd_rand random(1);
    for (int round = 0; round < 2000; round++) {
        const auto size = static_cast<Bytes>(round % 2 * (long_copy_threshold - 40) + random() % 300);
        const auto skipped = static_cast<Bytes>(random() % 64);
        const auto start = static_cast<Bytes>(random() % 64);
        std::vector<std::byte> from(skipped + size);
        std::ranges::generate(from, [&] { return std::byte(random() % 255 + 1); });
        std::vector<std::byte> to(size + margin);
        copy_bytes(to.data() + start, from.data() + skipped, size);
        EXPECT(std::equal(from.begin() + skipped, from.end(), to.begin() + start));
        EXPECT(std::ranges::count(to, std::byte{0}) == margin);
    }
}
