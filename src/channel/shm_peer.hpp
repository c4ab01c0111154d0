// Everything that can be done with one local peer through shared memory: packets, CMA and the pair exchange.
#pragma once

#include "channel/packet.hpp"
#include "link/shm/endpoint.hpp"
#include "util/copy.hpp"

#include <optional>

namespace moor::channel {

class ShmPeer {
public:
    ShmPeer() = default;

    // A peer in another job gets no pair slot, because it may write to us through a different segment.
    ShmPeer(link::shm::Endpoint& endpoint, int local_rank, const link::shm::PairSlot& slot = {})
        : ring_(endpoint.writer_to(local_rank)), endpoint_(&endpoint), local_rank_(local_rank), slot_(slot)
    {
    }

    explicit operator bool() const { return static_cast<bool>(ring_); }
    bool uses(const link::shm::Endpoint& endpoint) const { return endpoint_ == &endpoint; }

    // Packets, in the ring or in a cell (see link/shm/cells.hpp). Send them with Channel::try_send.
    std::byte* reserve(Bytes size) { return ring_.reserve(size); }
    std::byte* reserve_cell() { return endpoint_->cells().reserve(ring_); }
    void publish(Kind kind, Bytes size) { ring_.publish(static_cast<std::uint16_t>(kind), size); }

    void publish_cell(Kind kind, Bytes size)
    {
        endpoint_->cells().publish(ring_, static_cast<std::uint16_t>(kind), size);
    }

    bool has_room(Bytes size) { return reserve(size) != nullptr; }
    bool has_cells_for(Bytes size) const { return endpoint_->cells().can_carry(size); }

    // Earns credit for cells, for data that has arrived by CMA.
    void note_received(Bytes size) { endpoint_->cells().note_received(size); }

    // Prefetches some of the cache lines that a packet of this size will take. True while some are left.
    bool prefetch(Bytes size) { return ring_.prefetch(size); }

    // CMA. Copy with Channel::try_cma_read and try_cma_write, which count the traffic.
    bool can_use_cma() { return endpoint_->can_use_cma(local_rank_); }

    bool cma_read(std::uint64_t address, std::span<std::byte> into)
    {
        return endpoint_->cma_read(local_rank_, address, into);
    }

    bool cma_write(std::uint64_t address, std::span<const std::byte> from)
    {
        return endpoint_->cma_write(local_rank_, address, from);
    }

    // For a device's copies, which the peer revokes together with CMA; see link::shm::Endpoint.
    bool has_revoked() { return endpoint_->has_revoked(local_rank_); }
    bool try_begin_write() { return endpoint_->try_begin_write(local_rank_); }
    void end_write() { endpoint_->end_write(local_rank_); }

    // A claim decides which of two ranks makes a copy. One rank opens it, with a number other than 0. Then
    // exactly one of two calls succeeds: that rank's `cancel_claim`, or the other rank's `take_claim`.
    void open_claim(std::uint64_t number) { endpoint_->open_cma_claim(local_rank_, number); }
    bool cancel_claim() { return endpoint_->cancel_cma_claim(local_rank_); }
    bool take_claim(std::uint64_t number) { return endpoint_->take_cma_claim(local_rank_, number); }

    // The pair exchange; see link/shm/pair_slot.hpp. End each with `cancel_exchange` or
    // Channel::finish_exchange.
    bool can_exchange(Bytes size) const { return slot_ && size <= link::shm::PairSlot::capacity; }

    void begin_exchange(std::uint64_t key, const std::byte* data, Bytes size)
    {
        copy_bytes(slot_.reserve(), data, size);
        slot_.post(key, size);
    }

    std::optional<Packet> exchanged_data() const { return slot_.peer_data(); }
    void cancel_exchange() { slot_.cancel(); }
    void finish_exchange() { slot_.finish(); }

private:
    link::shm::RingWriter ring_;
    link::shm::Endpoint* endpoint_ = nullptr;
    int local_rank_ = -1; // the peer's, in the endpoint's segment
    link::shm::PairSlot slot_;
};

} // namespace moor::channel
