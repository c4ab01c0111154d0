// Small blocks in device memory cross to the host together, since each copy waits some microseconds for the
// device. That is this rank's own affair, and changes none of its messages.
#pragma once

#include "coll/collectives.hpp"

namespace moor::coll {

inline bool are_small_on_device(const Blocks& blocks)
{
    constexpr Bytes max_block = 8 * KiB;
    return blocks.is_one_run() && !blocks[0].is_plain() && blocks[0].size <= max_block;
}

enum class BlockUse : std::uint8_t { read, overwrite, update };

// A gather leaves the rest of a rank's own block alone, if that rank has less data.
inline BlockUse use_for_gathering(const Buffer& own, const Blocks& blocks)
{
    return own.size < blocks[0].size ? BlockUse::update : BlockUse::overwrite;
}

// Runs the task `run(blocks)` on a copy of the blocks, of which there is one for each remote rank.
template <class Run>
Task with_host_blocks(Exchange& exchange, const Blocks& blocks, BlockUse use, Run run)
{
    const Buffer on_device = blocks[0].part(0, blocks[0].size * exchange.comm().remote_size());
    const Scratch memory(on_device.size);
    const Buffer on_host = datatype::plain_bytes(memory.data(), on_device.size);
    if (use != BlockUse::overwrite) {
        exchange.copy(on_host, on_device);
    }
    const Blocks copies(on_host.part(0, blocks[0].size), blocks[0].size);
    const Task running = run(copies);
    co_await running;
    if (use != BlockUse::read && !exchange.has_failed()) {
        exchange.copy(on_device, on_host);
    }
}

} // namespace moor::coll
