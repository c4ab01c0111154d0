#include "os/mapping.hpp"
#include "testsuite/unit/unit.hpp"
#include "util/list.hpp"
#include "util/pool.hpp"
#include "util/ref.hpp"

using namespace moor;

TEST(a_list_keeps_its_order_when_an_element_leaves_the_middle)
{
    struct Item : Hook<> {};
    Item items[3];
    List<Item> list;
    for (Item& item : items) {
        list.push_back(item);
    }
    List<Item>::remove(items[1]);
    EXPECT(!List<Item>::holds(items[1]));
    EXPECT(list.pop_front() == &items[0]);
    EXPECT(list.pop_front() == &items[2]);
    EXPECT(list.pop_front() == nullptr);
}

TEST(a_pool_reuses_what_was_given_back_and_nothing_else)
{
    Pool<long> pool;
    std::vector<long*> numbers(100);
    for (long index = 0; index < 100; index++) {
        numbers[index] = pool.create(index);
    }
    pool.destroy(numbers[7]);
    EXPECT(pool.create(7) == numbers[7]);
    for (long index = 0; index < 100; index++) {
        EXPECT(*numbers[index] == index);
    }
}

TEST(a_counted_object_ends_with_its_last_reference)
{
    struct Witness : RefCounted {
        explicit Witness(bool& flag) : ended(flag) {}
        ~Witness() override { ended = true; }
        bool& ended;
    };
    bool ended = false;
    Ref<Witness> first = make_ref<Witness>(ended);
    Ref<Witness> second = first;
    first = nullptr;
    EXPECT(!ended);
    second = nullptr;
    EXPECT(ended);
}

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
