// Buffered sends, and the buffers that the program attaches for them.
#include "mpi/call/p2p/send_recv_probe.hpp"

namespace moor::mpi {
namespace {

class BufferFlush final : public Operation {
public:
    explicit BufferFlush(Ref<AttachedBuffer> buffer) : buffer_(std::move(buffer)) {}

    void start() override { mark_ = buffer_->mark(); }
    bool is_done() const override { return buffer_->has_sent_up_to(mark_); }

private:
    Ref<AttachedBuffer> buffer_;
    std::uint64_t mark_ = 0;
};

void attach_buffer(Ref<AttachedBuffer>& place, void* buffer, Count size)
{
    if (place) {
        reject(MPI_ERR_BUFFER, "a buffer is attached already\n  try: detach it first");
    }
    if (buffer != MPI_BUFFER_AUTOMATIC && size < 0) {
        reject(MPI_ERR_ARG, "size is {}, which is negative", size);
    }
    if (buffer == nullptr && size > 0) {
        reject(MPI_ERR_BUFFER, "buffer is a null pointer, but size is {}", size);
    }
    place = make_ref<AttachedBuffer>(buffer, size);
}

// With nothing attached it gives null and 0, so that a library can save and restore whatever was there.
void detach_buffer(Ref<AttachedBuffer>& place, void* buffer_addr, Count& size)
{
    const Ref<AttachedBuffer> detached = std::exchange(place, nullptr);
    void* address = nullptr;
    if (detached) {
        detached->flush();
        address = detached->address();
        size = detached->size();
    }
    std::memcpy(buffer_addr, &address, sizeof address);
}

void flush_buffer(const Ref<AttachedBuffer>& buffer)
{
    if (buffer) {
        buffer->flush();
    }
}

MPI_Request start_flush(const Ref<AttachedBuffer>& buffer, ErrorTarget* owner)
{
    return buffer ? start_operation(owner, std::make_unique<BufferFlush>(buffer)) : abi::finished_request;
}

Ref<AttachedBuffer> buffer_for(const Communicator& comm)
{
    if (comm.buffer) {
        return comm.buffer;
    }
    return comm.session && comm.session->buffer ? comm.session->buffer : process_buffer();
}

} // namespace

void send_buffered(const datatype::Buffer& buffer, Rank dest, int tag, const Communicator& comm)
{
    if (dest == MPI_PROC_NULL) {
        return;
    }
    const Ref<AttachedBuffer> attached = buffer_for(comm);
    if (!attached) {
        reject(MPI_ERR_BUFFER,
               "no buffer is attached\n  try: MPI_Buffer_attach, with {} bytes for this message",
               buffer.size + MPI_BSEND_OVERHEAD);
    }
    attached->send(comm.peer(dest), envelope_for(comm, tag), buffer);
}

void call::bsend(const Data& buf, Rank dest, int tag, Communicator& comm)
{
    send_buffered(buf.buffer(), dest, tag, comm);
}

void call::ibsend(const Data& buf, Rank dest, int tag, Communicator& comm, MPI_Request& request)
{
    send_buffered(buf.buffer(), dest, tag, comm);
    request = abi::finished_request;
}

void call::buffer_attach(void* buffer, Count size)
{
    attach_buffer(process_buffer(), buffer, size);
}

void call::buffer_detach(void* buffer_addr, Count& size)
{
    detach_buffer(process_buffer(), buffer_addr, size);
}

void call::buffer_flush()
{
    flush_buffer(process_buffer());
}

void call::buffer_iflush(MPI_Request& request)
{
    request = start_flush(process_buffer(), nullptr);
}

void call::comm_attach_buffer(Communicator& comm, void* buffer, Count size)
{
    attach_buffer(comm.buffer, buffer, size);
}

void call::comm_detach_buffer(Communicator& comm, void* buffer_addr, Count& size)
{
    detach_buffer(comm.buffer, buffer_addr, size);
}

void call::comm_flush_buffer(Communicator& comm)
{
    flush_buffer(comm.buffer);
}

void call::comm_iflush_buffer(Communicator& comm, MPI_Request& request)
{
    request = start_flush(comm.buffer, &comm);
}

void call::session_attach_buffer(Session& session, void* buffer, Count size)
{
    attach_buffer(session.buffer, buffer, size);
}

void call::session_detach_buffer(Session& session, void* buffer_addr, Count& size)
{
    detach_buffer(session.buffer, buffer_addr, size);
}

void call::session_flush_buffer(Session& session)
{
    flush_buffer(session.buffer);
}

void call::session_iflush_buffer(Session& session, MPI_Request& request)
{
    request = start_flush(session.buffer, &session);
}

} // namespace moor::mpi
