// Recycles objects of one type, so that the hot path does not call the allocator.
#pragma once

#include "util/free_list.hpp"

#include <cstddef>
#include <memory>
#include <new>
#include <utility>
#include <vector>

namespace moor {

// When the pool is destroyed, it frees the memory of live objects without running their destructors.
template <class T>
class Pool {
public:
    template <class... Arguments>
    T* create(Arguments&&... arguments)
    {
        if (free_.empty()) [[unlikely]] {
            grow();
        }
        return new (free_.pop().storage) T(std::forward<Arguments>(arguments)...);
    }

    void destroy(T* object)
    {
        object->~T();
        free_.push(*reinterpret_cast<Cell*>(object));
    }

private:
    union Cell {
        Cell* next;
        alignas(T) std::byte storage[sizeof(T)];
    };
    static constexpr int cells_per_block = 32;

    [[gnu::noinline]] void grow()
    {
        Cell* block = blocks_.emplace_back(std::make_unique<Cell[]>(cells_per_block)).get();
        for (int index = cells_per_block - 1; index >= 0; index--) {
            free_.push(block[index]);
        }
    }

    FreeList<Cell> free_;
    std::vector<std::unique_ptr<Cell[]>> blocks_;
};

} // namespace moor
