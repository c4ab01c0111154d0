// Recycled memory for coroutine frames and scratch data, so that a collective does not call the allocator.
#pragma once

#include "util/ids.hpp"

#include <bit>
#include <cstddef>
#include <new>
#include <utility>

namespace moor::coll {

// Keeps a few spare blocks of each power-of-two size. The library's lock guards it.
class Spares {
public:
    static void* take(std::size_t size)
    {
        if (size > largest) [[unlikely]] {
            return ::operator new(size);
        }
        const int order = order_of(size);
        Shelf& shelf = shelves_[order];
        if (shelf.first == nullptr) [[unlikely]] {
            return ::operator new (std::size_t{1} << order);
        }
        shelf.count--;
        return std::exchange(shelf.first, shelf.first->next);
    }

    static void give(void* memory, std::size_t size)
    {
        const int order = order_of(size);
        if (size > largest || shelves_[order].count >= capacity(order)) [[unlikely]] {
            ::operator delete(memory);
            return;
        }
        Shelf& shelf = shelves_[order];
        shelf.first = new (memory) Block{shelf.first};
        shelf.count++;
    }

private:
    struct Block {
        Block* next;
    };

    struct Shelf {
        Block* first;
        int count;
    };

    static constexpr int largest_order = 22;
    static constexpr std::size_t largest = std::size_t{1} << largest_order;

    static int order_of(std::size_t size) { return static_cast<int>(std::bit_width((size - 1) | 63)); }

    static int capacity([[maybe_unused]] int order)
    {
#ifdef __SANITIZE_ADDRESS__
        return 0; // recycling would hide a use after free
#else
        return order <= 12 ? 64 : 2;
#endif
    }

    static inline constinit Shelf shelves_[largest_order + 1] = {};
};

// Uninitialized, and aligned as memory from `new` is.
class Scratch {
public:
    explicit Scratch(Bytes size)
        : size_(size), memory_(size != 0 ? static_cast<std::byte*>(Spares::take(size)) : nullptr)
    {
    }

    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;

    ~Scratch()
    {
        if (memory_ != nullptr) {
            Spares::give(memory_, size_);
        }
    }

    std::byte* data() const { return memory_; }

private:
    Bytes size_;
    std::byte* memory_;
};

} // namespace moor::coll
