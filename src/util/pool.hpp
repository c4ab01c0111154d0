// Recycles objects of one type, so that the hot path does not call the allocator.
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <utility>
#include <vector>

namespace moor {

// Objects that are still alive when the pool ends lose their memory without being destroyed.
template <class T>
class Pool {
public:
    template <class... Arguments>
    T* create(Arguments&&... arguments)
    {
        if (free_ == nullptr) [[unlikely]] {
            grow();
        }
        Cell* cell = std::exchange(free_, free_->next);
        return new (cell->storage) T(std::forward<Arguments>(arguments)...);
    }

    void destroy(T* object)
    {
        object->~T();
        Cell* cell = reinterpret_cast<Cell*>(object);
        cell->next = std::exchange(free_, cell);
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
            block[index].next = std::exchange(free_, &block[index]);
        }
    }

    Cell* free_ = nullptr;
    std::vector<std::unique_ptr<Cell[]>> blocks_;
};

} // namespace moor
