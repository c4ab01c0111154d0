// Memory for unexpected messages with their data. Freed blocks are reused, so that a steady flow of them does
// not call the allocator.
#pragma once

#include "engine/matcher.hpp"
#include "engine/protocol.hpp"
#include "util/copy.hpp"
#include "util/free_list.hpp"

#include <array>
#include <new>

namespace moor::engine {

class MessagePool {
public:
    MessagePool() = default;
    MessagePool(const MessagePool&) = delete;
    MessagePool& operator=(const MessagePool&) = delete;
    ~MessagePool() { clear(); }

    // The result may also be freed with `operator delete`.
    UnexpectedMessage* create(const UnexpectedMessage& header, std::size_t enclosed_size)
    {
        auto* message = new (allocate(class_of(enclosed_size))) UnexpectedMessage(header);
        message->enclosed_size = enclosed_size;
        return message;
    }

    UnexpectedMessage* create(const UnexpectedMessage& header, channel::Packet enclosed)
    {
        UnexpectedMessage* message = create(header, enclosed.size());
        copy_bytes(message->storage(), enclosed.data(), std::ssize(enclosed));
        return message;
    }

    void destroy(UnexpectedMessage& message)
    {
        const SizeClass size_class = class_of(message.enclosed_size);
        if (size_class.index >= classes) {
            ::operator delete(&message);
            return;
        }
        if (free_bytes_ > max_free_bytes) [[unlikely]] {
            clear(); // all of them, because the program may have stopped using some sizes
        }
        free_bytes_ += size_class.size;
        free_[size_class.index].push(*new (&message) Block);
    }

private:
    struct Block {
        Block* next;
    };

    struct SizeClass {
        std::size_t index;
        std::size_t size; // of the whole block
    };

    // Sizes are rounded up in fine steps to `fine_limit`, and in coarse steps beyond.
    static constexpr std::size_t fine_step = 16;
    static constexpr std::size_t fine_limit = KiB;
    static constexpr std::size_t coarse_step = 256;
    static constexpr std::size_t classes =
        fine_limit / fine_step + protocol::max_long_eager / coarse_step + 1;
    static constexpr std::size_t max_free_bytes = 2 * MiB;

    static SizeClass class_of(std::size_t data_size)
    {
        if (data_size <= fine_limit) {
            const std::size_t steps = (data_size + fine_step - 1) / fine_step;
            return {steps, sizeof(UnexpectedMessage) + steps * fine_step};
        }
        const std::size_t steps = (data_size + coarse_step - 1) / coarse_step;
        return {fine_limit / fine_step + steps, sizeof(UnexpectedMessage) + steps * coarse_step};
    }

    void* allocate(SizeClass size_class)
    {
        if (size_class.index >= classes || free_[size_class.index].empty()) {
            return ::operator new(size_class.size);
        }
        free_bytes_ -= size_class.size;
        return &free_[size_class.index].pop();
    }

    [[gnu::noinline]] void clear()
    {
        for (FreeList<Block>& blocks : free_) {
            while (!blocks.empty()) {
                ::operator delete(&blocks.pop());
            }
        }
        free_bytes_ = 0;
    }

    std::size_t free_bytes_ = 0;
    std::array<FreeList<Block>, classes> free_;
};

} // namespace moor::engine
