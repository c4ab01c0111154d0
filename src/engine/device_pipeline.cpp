#include "engine/device_pipeline.hpp"

#include "engine/engine.hpp"

namespace moor::engine {
namespace {

// Only one device copy at each end is not hidden, so pieces are small. But each costs some microseconds.
Bytes piece_size_for(Bytes size)
{
    const auto quarter = static_cast<Bytes>(std::bit_ceil(static_cast<std::uint64_t>(size / 4)));
    return std::min(std::clamp(quarter, 256 * KiB, MiB), size);
}

} // namespace

DevicePipeline::DevicePipeline(Engine& engine, End end, PeerId peer, const Context& context,
                               const datatype::Placed& data, Bytes size)
    : engine_(engine),
      end_(end),
      peer_(peer),
      context_(context),
      data_(data),
      size_(size),
      piece_size_(piece_size_for(size))
{
}

bool DevicePipeline::advance()
{
    bool any = false;
    for (Slot& slot : slots_) {
        while (advance(slot)) {
            any = true;
        }
    }
    return any;
}

// Both ends begin the pieces in order, so the oldest can always finish, however few slots either has.
bool DevicePipeline::advance(Slot& slot)
{
    using Step = Slot::Step;
    const bool is_staged = !data_.buffer.is_plain();
    if (slot.step == Step::idle) {
        if (begun_ == size_ || (is_staged && !try_get_memory(slot))) {
            return false;
        }
        slot.offset = begun_;
        slot.size = std::min(piece_size_, size_ - begun_);
        begun_ += slot.size;
        if (is_staged && end_ == End::sender) {
            start_copy(slot);
        } else {
            start_message(slot);
        }
        return true;
    }

    if (!(slot.step == Step::copying ? slot.copy.is_done() : slot.message.done)) {
        return false;
    }
    if (slot.step == Step::copying && end_ == End::sender) {
        start_message(slot);
    } else if (slot.step == Step::travelling && end_ == End::receiver && is_staged) {
        start_copy(slot);
    } else {
        finished_ += slot.size;
        slot.step = Step::idle;
    }
    return true;
}

// The first slot never waits for pinned memory. The transfers that hold it may be waiting for this one.
bool DevicePipeline::try_get_memory(Slot& slot)
{
    if (!slot.pinned && !slot.pageable && data_.is_on_device()) {
        slot.pinned = data_.location.device->pinned_pool().try_take(piece_size_);
    }
    if (!slot.pinned && !slot.pageable && (&slot == slots_.data() || !data_.is_on_device())) {
        slot.pageable = std::make_unique_for_overwrite<std::byte[]>(piece_size_);
    }
    return slot.pinned || slot.pageable;
}

datatype::Placed DevicePipeline::staging_of(const Slot& slot) const
{
    return slot.pinned ? datatype::place_bytes(slot.pinned.get(), slot.size, memory::Kind::pinned)
                       : datatype::place_bytes(slot.pageable.get(), slot.size, memory::Kind::host);
}

void DevicePipeline::start_copy(Slot& slot)
{
    const datatype::Placed piece = data_.after(slot.offset);
    slot.copy = end_ == End::sender
                    ? datatype::PendingCopy(memory::Queue::outbound, staging_of(slot), piece, slot.size)
                    : datatype::PendingCopy(memory::Queue::inbound, piece, staging_of(slot), slot.size);
    slot.step = Slot::Step::copying;
}

void DevicePipeline::start_message(Slot& slot)
{
    const Envelope envelope = {context_, 0, static_cast<int>(slot.offset / piece_size_)};
    const datatype::Buffer buffer =
        data_.buffer.is_plain() ? data_.buffer.part(slot.offset, slot.size) : staging_of(slot).buffer;
    slot.step = Slot::Step::travelling;
    if (end_ == End::sender) {
        engine_.start_send(slot.message, peer_, envelope, buffer);
    } else {
        engine_.start_receive(slot.message, envelope, buffer);
    }
}

void DevicePipeline::wait_for_copies() const
{
    for (const Slot& slot : slots_) {
        slot.copy.wait();
    }
}

} // namespace moor::engine
