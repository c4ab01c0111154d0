#include "mpi/object/handle_table.hpp"
#include "testsuite/unit/unit.hpp"

#include <map>
#include <random>
#include <vector>

using namespace moor::mpi;

namespace {

constexpr abi::Key null_key = abi::key_of(MPI_DATATYPE_NULL);

void* fake_object(std::uintptr_t number)
{
    return reinterpret_cast<void*>(number + 1);
}

// Tables are never destroyed, so these are static, as the library's are.
HandleTable random_table(null_key, [] {
    random_table.define(abi::key_of(MPI_INT), fake_object(MPI_INT));
    random_table.define(abi::key_of(MPI_CHAR), fake_object(MPI_CHAR));
    random_table.define(abi::key_of(MPI_DOUBLE_INT), fake_object(1)); // its low bits are MPI_CHAR's
});
HandleTable large_table(null_key, [] {});
HandleTable reserving_table(null_key, [] { reserving_table.define(abi::key_of(MPI_INT), nullptr); });

} // namespace

TEST(through_random_use_and_growth_a_key_finds_its_object_until_it_is_removed_and_nothing_after)
{
    std::mt19937 random(1);
    std::vector<abi::Key> live;
    std::map<abi::Key, void*> model; // of every key that there has been
    for (int step = 0; step < 60'000; step++) {
        if (live.empty() || random() % 100 < 53) {
            live.push_back(random_table.add(fake_object(step)));
            EXPECT(model.emplace(live.back(), fake_object(step)).second);
        } else {
            std::swap(live[random() % live.size()], live.back());
            if (random() % 2 == 0) {
                random_table.hide(live.back());
            }
            random_table.remove(live.back());
            model[live.back()] = nullptr;
            live.pop_back();
        }
        if (step % 3000 == 0) {
            for (const auto& [key, object] : model) {
                EXPECT(random_table.find(key) == object);
            }
        }
    }
    EXPECT(live.size() > 2048);
    EXPECT(random_table.find(abi::key_of(MPI_INT)) == fake_object(MPI_INT));
    EXPECT(random_table.find(abi::key_of(MPI_CHAR)) == fake_object(MPI_CHAR));
    EXPECT(random_table.find(abi::key_of(MPI_DOUBLE_INT)) == fake_object(1));
    EXPECT(random_table.find(null_key) == nullptr);
}

TEST(a_hidden_or_reserved_key_is_not_found_but_keeps_its_slot_as_the_table_grows)
{
    const abi::Key hidden = reserving_table.add(fake_object(0));
    reserving_table.hide(hidden);
    for (int step = 0; step < 5000; step++) {
        EXPECT(reserving_table.add(fake_object(1)) != hidden);
    }
    EXPECT(reserving_table.find(hidden) == nullptr);
    EXPECT(reserving_table.find(abi::key_of(MPI_INT)) == nullptr);
    reserving_table.show(hidden);
    reserving_table.define(abi::key_of(MPI_INT), fake_object(2));
    EXPECT(reserving_table.find(hidden) == fake_object(0));
    EXPECT(reserving_table.find(abi::key_of(MPI_INT)) == fake_object(2));
}

TEST(sixteen_million_handles_can_be_live_at_once)
{
    std::vector<abi::Key> keys(1 << 24);
    for (std::size_t index = 0; index < keys.size(); index++) {
        keys[index] = large_table.add(fake_object(index));
    }
    for (std::size_t index = 0; index < keys.size(); index += 101) {
        EXPECT(large_table.find(keys[index]) == fake_object(index));
    }
}
