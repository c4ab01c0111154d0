// Recycled memory for coroutine frames and scratch data, so that a collective does not call the allocator.
#pragma once

#include "util/free_list.hpp"
#include "util/ids.hpp"

#include <bit>
#include <cstddef>
#include <new>
#include <utility>

namespace moor::coll {

// Caches a few free blocks of each power-of-two size, and one larger block. The library's lock protects it.
class BlockCache {
public:
    static void* allocate(std::size_t size)
    {
        if (size > max_size) [[unlikely]] {
            return allocate_large(size);
        }
        const int order = order_of(size);
        SizeClass& size_class = classes_[order];
        if (size_class.blocks.empty()) [[unlikely]] {
            return ::operator new (std::size_t{1} << order);
        }
        size_class.count--;
        return &size_class.blocks.pop();
    }

    static void deallocate(void* memory, std::size_t size)
    {
        const int order = order_of(size);
        if (size > max_size || classes_[order].count >= capacity(order)) [[unlikely]] {
            release(memory);
            return;
        }
        SizeClass& size_class = classes_[order];
        size_class.blocks.push(*new (memory) Block);
        size_class.count++;
    }

private:
    struct Block {
        Block* next;
    };

    struct SizeClass {
        FreeList<Block> blocks;
        int count;
    };

    static constexpr int max_order = 22;
    static constexpr std::size_t max_size = std::size_t{1} << max_order;

    // `malloc` may return such a block to the kernel, and the next collective would then have to fault it in
    // and register it again. This is enough for an allgather among 16,384 ranks.
    static constexpr std::size_t max_large_size = std::size_t{64} << 20;

    struct LargeBlock {
        void* memory;
        std::size_t size;
        bool is_in_use;
    };

    [[gnu::noinline]] static void* allocate_large(std::size_t size)
    {
        if (large_.is_in_use || size > max_large_size || capacity(max_order) == 0) {
            return ::operator new(size);
        }
        if (size > large_.size) {
            ::operator delete(std::exchange(large_, {}).memory);
            large_ = {::operator new(size), size, false};
        }
        large_.is_in_use = true;
        return large_.memory;
    }

    [[gnu::noinline]] static void release(void* memory)
    {
        if (memory == large_.memory) {
            large_.is_in_use = false;
        } else {
            ::operator delete(memory);
        }
    }

    static int order_of(std::size_t size) { return static_cast<int>(std::bit_width((size - 1) | 63)); }

    static int capacity([[maybe_unused]] int order)
    {
#ifdef __SANITIZE_ADDRESS__
        return 0; // recycling would hide a use after free
#else
        return order <= 12 ? 64 : 2;
#endif
    }

    static inline constinit SizeClass classes_[max_order + 1] = {};
    static inline constinit LargeBlock large_ = {};
};

// A temporary buffer. It is uninitialized, and has the alignment of memory from `new`.
class Scratch {
public:
    explicit Scratch(Bytes size)
        : size_(size), memory_(size != 0 ? static_cast<std::byte*>(BlockCache::allocate(size)) : nullptr)
    {
    }

    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;

    ~Scratch()
    {
        if (memory_ != nullptr) {
            BlockCache::deallocate(memory_, size_);
        }
    }

    std::byte* data() const { return memory_; }

private:
    Bytes size_;
    std::byte* memory_;
};

} // namespace moor::coll
