#include "testsuite/unit/unit.hpp"
#include "util/free_list.hpp"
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

TEST(a_free_list_returns_the_last_object_first)
{
    struct Item {
        Item* next = nullptr;
    };
    Item items[3];
    FreeList<Item> list;
    for (Item& item : items) {
        list.push(item);
    }
    EXPECT(&list.pop() == &items[2] && &list.front() == &items[1]);
    list.remove_front(items[1]);
    EXPECT(&list.pop() == &items[0] && list.empty());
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
    struct Tracked : RefCounted {
        explicit Tracked(bool& flag) : ended(flag) {}
        ~Tracked() override { ended = true; }
        bool& ended;
    };
    bool ended = false;
    Ref<Tracked> first = make_ref<Tracked>(ended);
    Ref<Tracked> second = first;
    first = nullptr;
    EXPECT(!ended);
    second = nullptr;
    EXPECT(ended);
}
