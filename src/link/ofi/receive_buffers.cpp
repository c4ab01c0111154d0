#include "link/ofi/receive_buffers.hpp"

#include <rdma/fi_errno.h>

#include <algorithm>

namespace moor::link::ofi {
namespace {

// Several, so that some stay posted while others are being read.
constexpr std::size_t ample_shared_count = 8;
constexpr std::size_t least_shared_count = 4;
constexpr Bytes packets_per_ample_buffer = 16;

// With this much memory left to pin, the buffers' size need not fit any budget.
constexpr Bytes ample_memory = 256 * MiB;

} // namespace

ReceiveBuffers::ReceiveBuffers(Endpoint& endpoint, const ReceiveRings& rings, Bytes packet_size,
                               std::size_t packets)
    : endpoint_(endpoint), rings_(rings), are_shared_(endpoint.has_multi_receive()), buffer_size_(packet_size)
{
    std::size_t count = packets;
    if (are_shared_ && endpoint.domain().pinnable() >= ample_memory) {
        count = ample_shared_count;
        buffer_size_ *= packets_per_ample_buffer;
    } else if (are_shared_) {
        count = least_shared_count;
        buffer_size_ *= Bytes(packets / count);
    }
    count = std::min(count, queue_share(endpoint));
    memory_ = os::Mapping::anonymous(Bytes(count) * buffer_size_);
    registration_ = endpoint.register_memory({memory_.data(), std::size_t(memory_.size())}, FI_RECV);
    buffers_.reserve(count);
    for (Bytes offset = 0; offset < memory_.size(); offset += buffer_size_) {
        free_.push(buffers_.emplace_back(*this, memory_.data() + offset));
    }
}

std::size_t ReceiveBuffers::queue_share(const Endpoint& endpoint)
{
    return std::max<std::size_t>(endpoint.info().rx_attr->size / 2, 1);
}

void ReceiveBuffers::post()
{
    do {
        Buffer& buffer = free_.front();
        const ssize_t result = are_shared_
                                   ? post_shared(buffer)
                                   : fi_recv(endpoint_.get(), buffer.memory, buffer_size_,
                                             registration_.descriptor, FI_ADDR_UNSPEC, buffer.context());
        if (result != 0) [[unlikely]] {
            endpoint_.check(result == -FI_EAGAIN ? 0 : result, "fi_recv");
            return;
        }
        free_.remove_front(buffer);
    } while (!free_.empty());
}

[[gnu::noinline]] ssize_t ReceiveBuffers::post_shared(Buffer& buffer)
{
    const iovec whole = {buffer.memory, std::size_t(buffer_size_)};
    const fi_msg message = {&whole, &registration_.descriptor, 1, FI_ADDR_UNSPEC, buffer.context(), 0};
    return fi_recvmsg(endpoint_.get(), &message, FI_MULTI_RECV | FI_COMPLETION);
}

// A buffer is posted again only by the next poll, so it can be freed before its packet is read. A provider
// releases a shared buffer with its last packet, or in a completion of its own, which has no length.
void ReceiveBuffers::Buffer::on_complete(const Completion& completion, Listener& listener)
{
    if (!buffers.are_shared_) {
        buffers.free_.push(*this);
        buffers.rings_.on_message(Packet(memory, completion.len), listener);
        return;
    }
    if ((completion.flags & FI_MULTI_RECV) != 0) {
        buffers.free_.push(*this);
    }
    if ((completion.flags & FI_RECV) != 0 && completion.len != 0) {
        buffers.rings_.on_message(Packet(static_cast<const std::byte*>(completion.buf), completion.len),
                                  listener);
    }
}

// An oversized or truncated packet may come from outside the job. If a peer sent it, that peer sees the
// fault. A shared buffer stays with the provider until that releases it.
bool ReceiveBuffers::Buffer::recover(plan::FaultCode)
{
    if (!buffers.are_shared_) {
        buffers.free_.push(*this);
    }
    return true;
}

} // namespace moor::link::ofi
