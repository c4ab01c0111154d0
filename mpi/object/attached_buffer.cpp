#include "mpi/object/attached_buffer.hpp"

#include "mpi/object/failure.hpp"
#include "mpi/object/library.hpp"

namespace moor::mpi {

struct AttachedBuffer::BufferedMessage : engine::Transfer, Hook<BufferedMessage> {
    Ref<AttachedBuffer> owner;
    std::uint64_t serial = 0;
    Bytes cost = 0;
    std::unique_ptr<std::byte[]> copy;
};

AttachedBuffer::AttachedBuffer(void* address, Bytes size)
    : address_(address), size_(address == MPI_BUFFER_AUTOMATIC ? 0 : size)
{
}

bool AttachedBuffer::has_room_for(Bytes cost) const
{
    return address_ == MPI_BUFFER_AUTOMATIC || cost <= size_ - used_;
}

void AttachedBuffer::send(PeerId to, const engine::Envelope& envelope, const datatype::Buffer& data)
{
    engine::Engine& engine = current_engine();
    const Bytes cost = data.size + MPI_BSEND_OVERHEAD;
    while (!has_room_for(cost)) {
        if (!engine.progress()) {
            reject(MPI_ERR_BUFFER,
                   "the message needs {} bytes with MPI_BSEND_OVERHEAD, but the attached buffer has {} of "
                   "its {} "
                   "free\n  try: attach a larger buffer, or MPI_BUFFER_AUTOMATIC",
                   cost, size_ - used_, size_);
        }
    }
    if (engine.try_send(to, envelope, data)) {
        return;
    }

    auto message = std::make_unique<BufferedMessage>();
    message->copy = std::make_unique_for_overwrite<std::byte[]>(data.size);
    datatype::pack(data, 0, message->copy.get(), data.size);
    message->owner = this;
    message->serial = next_serial_++;
    message->cost = cost;
    message->on_done = on_sent;
    used_ += cost;
    messages_.push_back(*message);
    const datatype::Buffer packed = datatype::plain_bytes(message->copy.get(), data.size);
    engine.start_send(*message.release(), to, envelope, packed);

    // Only progress frees the copies of sent messages, and a program that only sends makes no progress.
    engine.progress();
}

void AttachedBuffer::on_sent(engine::Request& request)
{
    const std::unique_ptr<BufferedMessage> message(static_cast<BufferedMessage*>(&request));
    message->owner->used_ -= message->cost;
    List<BufferedMessage, BufferedMessage>::remove(*message);
}

bool AttachedBuffer::has_sent_up_to(std::uint64_t mark) const
{
    return messages_.empty() || messages_.first()->serial >= mark;
}

void AttachedBuffer::flush()
{
    const Ref<AttachedBuffer> keep(this);
    const std::uint64_t end = mark();
    current_engine().wait_until([&] { return has_sent_up_to(end); });
}

Ref<AttachedBuffer>& process_buffer()
{
    static auto* const buffer = new Ref<AttachedBuffer>;
    return *buffer;
}

} // namespace moor::mpi
