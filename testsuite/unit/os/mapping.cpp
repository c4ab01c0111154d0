#include "os/mapping.hpp"

#include "testsuite/unit/unit.hpp"

using namespace moor;

TEST(two_mappings_of_a_memory_file_share_their_bytes)
{
    const os::Descriptor file = os::create_memfd(MiB);
    const os::Mapping first = os::Mapping::shared(file);
    const os::Mapping second = os::Mapping::shared(file);
    first.data()[MiB - 1] = std::byte{42};
    EXPECT(second.data()[MiB - 1] == std::byte{42});
}

TEST(a_grown_mapping_keeps_its_bytes_and_adds_zeros)
{
    os::Mapping mapping = os::Mapping::anonymous(4 * KiB);
    mapping.data()[5] = std::byte{9};
    mapping.grow(MiB);
    EXPECT(mapping.data()[5] == std::byte{9});
    EXPECT(mapping.data()[MiB - 1] == std::byte{0});
}
