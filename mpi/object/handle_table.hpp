// Maps the handles of one type to their objects, and detects stale and invalid handles.
#pragma once

#include "mpi/abi/abi.hpp"

#include <utility>

namespace moor::mpi {

// A key's low bits select a slot, which holds the whole key: one comparison checks both type and age.
// Each time a slot is used again its key grows by the table's size, so a key comes back only after the
// index has gone all the way round.
//
// A table has no destructor, because programs call MPI from their own exit handlers.
class HandleTable {
public:
    using Key = abi::Key;

    // `define_predefined` runs when the table is first used, so an unused type costs nothing.
    constexpr HandleTable(Key null, void (*define_predefined)())
        : first_created_(abi::created_key(null, 0)), define_predefined_(define_predefined)
    {
    }

    // Null unless the key is live.
    void* find(Key key)
    {
        const Slot& slot = slots_[key & mask_];
        if (slot.key != key) [[unlikely]] {
            return find_elsewhere(key);
        }
        if (slot.object == nullptr) {
            __builtin_unreachable();
        }
        return slot.object;
    }

    Key add(void* object)
    {
        if (first_free_ == no_slot) [[unlikely]] {
            make_room();
        }
        Slot& slot = slots_[first_free_];
        first_free_ = slot.next_free;
        slot.object = object;
        slot.key ^= dormant;
        return slot.key;
    }

    // For a key from `add` that is live or hidden.
    void remove(Key key)
    {
        Slot& slot = slots_[key & mask_];
        slot.key = created_key(key + mask_ + 1) ^ dormant;
        slot.object = nullptr;
        slot.next_free = std::exchange(first_free_, key & mask_);
    }

    // A hidden key is not found, but keeps its slot.
    void hide(Key key) { slots_[key & mask_].key = key ^ dormant; }
    void show(Key key) { slots_[key & mask_].key = key; }

    // Gives a predefined key its object. With null it only reserves the key, or hides it again.
    void define(Key key, void* object);

    // Visits every object that has a slot, hidden ones too.
    void for_each(auto visit) const
    {
        for (Key index = 0; index <= mask_; index++) {
            if (slots_[index].object != nullptr) {
                visit(slots_[index].object);
            }
        }
    }

private:
    struct Slot {
        Key key;
        std::uint32_t next_free;
        void* object;
    };

    // A predefined key whose slot is taken by another key.
    struct Displaced {
        Key key;
        void* object;
        Displaced* next;
    };

    // With this bit flipped a key selects another slot, so no look-up can match it here.
    static constexpr Key dormant = 1;
    static constexpr std::uint32_t no_slot = UINT32_MAX;
    static constexpr Key first_size = 128;
    static inline constinit Slot no_slots[2] = {{0 ^ dormant, 0, nullptr}, {1 ^ dormant, 0, nullptr}};

    Key created_key(Key index) const { return first_created_ | (index & abi::index_mask); }

    [[gnu::cold]] void* find_elsewhere(Key key);
    [[gnu::cold]] void make_room();
    void open();
    void grow();
    void link_free_slots();

    Slot* slots_ = no_slots;
    Key mask_ = 1;
    std::uint32_t first_free_ = no_slot;
    Key first_created_;
    void (*define_predefined_)();
    Displaced* displaced_ = nullptr;
};

// T names its Handle type, its null_handle and, for messages, its error_class and noun.
template <class T>
inline constinit HandleTable handles_of(abi::key_of(T::null_handle), &T::define_predefined);

template <class T>
T* find(typename T::Handle handle)
{
    return static_cast<T*>(handles_of<T>.find(abi::key_of(handle)));
}

} // namespace moor::mpi
