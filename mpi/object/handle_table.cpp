#include "mpi/object/handle_table.hpp"

#include "mpi/object/failure.hpp"

namespace moor::mpi {

void* HandleTable::find_elsewhere(Key key)
{
    if (slots_ == no_slots) {
        open();
        return find(key);
    }
    for (const Displaced* entry = displaced_; entry != nullptr; entry = entry->next) {
        if (entry->key == key) {
            return entry->object;
        }
    }
    return nullptr;
}

void HandleTable::define(Key key, void* object)
{
    if (slots_ == no_slots) {
        open();
    }
    Slot& slot = slots_[key & mask_];
    const bool is_free = slot.object == nullptr && abi::is_created(slot.key);
    if (!is_free && (slot.key | dormant) != (key | dormant)) {
        displaced_ = new Displaced{key, object, displaced_};
        return;
    }
    slot.key = object != nullptr ? key : key ^ dormant;
    slot.object = object;
    first_free_ = no_slot; // the list may have run through this slot
}

void HandleTable::make_room()
{
    if (slots_ == no_slots) {
        open();
    }
    link_free_slots();
    if (first_free_ == no_slot) {
        grow();
        link_free_slots();
    }
}

void HandleTable::open()
{
    slots_ = new Slot[first_size];
    mask_ = first_size - 1;
    for (Key index = 0; index < first_size; index++) {
        slots_[index] = {created_key(index) ^ dormant, no_slot, nullptr};
    }
    define_predefined_();
}

// Each slot splits in two. Its key selects one of them, and the other gets the key that would come next.
void HandleTable::grow()
{
    const Key size = mask_ + 1;
    if (size > abi::index_mask) {
        reject(MPI_ERR_NO_MEM, "all {} handles of this type are in use\n  try: free those that are done with",
               size);
    }
    Slot* larger = new Slot[2 * size];
    mask_ = 2 * size - 1;
    for (Key index = 0; index < size; index++) {
        const Key key = (slots_[index].key & ~dormant) | (index & dormant);
        larger[key & mask_] = slots_[index];
        larger[(key + size) & mask_] = {created_key(key + size) ^ dormant, no_slot, nullptr};
    }
    delete[] std::exchange(slots_, larger);
}

void HandleTable::link_free_slots()
{
    for (Key index = mask_ + 1; index-- > 0;) {
        Slot& slot = slots_[index];
        if (slot.object == nullptr && abi::is_created(slot.key)) {
            slot.next_free = std::exchange(first_free_, index);
        }
    }
}

} // namespace moor::mpi
