// Sends that miss the fast path, probes, and matched receives.
#include "mpi/call/p2p/send_recv_probe.hpp"

namespace moor::mpi {
namespace {

// Both kinds of probe look again after making progress, so a message that has arrived is found at once.
template <class Look>
auto look_twice(Look look)
{
    auto found = look();
    if (!found) {
        current_engine().poll();
        found = look();
    }
    return found;
}

template <class Look>
auto look_until_found(const engine::Envelope& pattern, Look look)
{
    decltype(look()) found = {};
    current_engine().wait_until([&] { return static_cast<bool>(found = look()); }, nullptr, &pattern);
    return found;
}

// Without a driver, the entry point has tried already.
bool locate_and_try_send(datatype::Buffer& buffer, Rank dest, int tag, const Communicator& comm)
{
    if (!memory::may_have_driver()) {
        return false;
    }
    buffer = datatype::located(buffer);
    return try_send(buffer, dest, tag, comm);
}

Ref<Message> message_from_nobody(MPI_Status* status)
{
    store_status(status, status_from_nobody);
    return find<Message>(MPI_MESSAGE_NO_PROC);
}

Ref<Message> wrap_message(engine::UnexpectedMessage& claimed, Communicator& comm, MPI_Status* status)
{
    store_status(status, claimed.status());
    Ref<Message> message = make_ref<Message>();
    message->claimed = &claimed;
    message->comm = &comm;
    return message;
}

Ref<Message> take_message(MPI_Message& handle)
{
    Ref<Message> message = &object<Message>(named("message", handle));
    handle = withdraw(*message);
    return message;
}

void start_claimed(engine::Transfer& transfer, const Message& message, const datatype::Buffer& buffer)
{
    if (message.claimed == nullptr) {
        finish_at_once(transfer, status_from_nobody);
    } else {
        current_engine().start_receive(transfer, *message.claimed, buffer);
    }
}

} // namespace

void reject_truncation(const engine::Status& status)
{
    reject(MPI_ERR_TRUNCATE,
           "the message from rank {} with tag {} has {} bytes, but the buffer has room for {}", status.source,
           status.tag, status.sent_size, status.size);
}

void send_and_wait(datatype::Buffer buffer, Rank dest, int tag, Communicator& comm, engine::SendMode mode)
{
    const Ref<const datatype::Layout> layout(buffer.layout); // another thread may free the datatype
    engine::Transfer transfer;
    transfer.is_blocking = true;
    current_engine().start_send(transfer, comm.peer(dest), envelope_for(comm, tag), buffer, mode);
    current_engine().wait(transfer);
}

MPI_Request send_later(datatype::Buffer buffer, Rank dest, int tag, Communicator& comm, engine::SendMode mode)
{
    Request& send = Request::create(&comm);
    send.layout = buffer.layout;
    send.transfer.status = {MPI_ANY_SOURCE, MPI_ANY_TAG};
    current_engine().start_send(send.transfer, comm.peer(dest), envelope_for(comm, tag), buffer, mode);
    return send.handle();
}

void send_unlocated(datatype::Buffer buffer, Rank dest, int tag, Communicator& comm)
{
    if (!locate_and_try_send(buffer, dest, tag, comm)) {
        send_and_wait(buffer, dest, tag, comm, engine::SendMode::standard);
    }
}

MPI_Request isend_unlocated(datatype::Buffer buffer, Rank dest, int tag, Communicator& comm)
{
    return locate_and_try_send(buffer, dest, tag, comm)
               ? abi::finished_request
               : send_later(buffer, dest, tag, comm, engine::SendMode::standard);
}

void call::ssend(const Data& buf, Rank dest, int tag, Communicator& comm)
{
    if (dest != MPI_PROC_NULL) {
        send_and_wait(buf.buffer(), dest, tag, comm, engine::SendMode::synchronous);
    }
}

void call::issend(const Data& buf, Rank dest, int tag, Communicator& comm, MPI_Request& request)
{
    request = dest == MPI_PROC_NULL
                  ? abi::finished_request
                  : send_later(buf.buffer(), dest, tag, comm, engine::SendMode::synchronous);
}

void call::probe(Rank source, int tag, Communicator& comm, MPI_Status* status)
{
    const engine::Envelope pattern = pattern_for(comm, source, tag);
    store_status(status, source == MPI_PROC_NULL ? status_from_nobody : *look_until_found(pattern, [&] {
                     return current_engine().probe(pattern);
                 }));
}

void call::iprobe(Rank source, int tag, Communicator& comm, int& flag, MPI_Status* status)
{
    const engine::Envelope pattern = pattern_for(comm, source, tag);
    const std::optional<engine::Status> found =
        source == MPI_PROC_NULL ? status_from_nobody
                                : look_twice([&] { return current_engine().probe(pattern); });
    flag = found.has_value();
    if (found) {
        store_status(status, *found);
    }
}

void call::mprobe(Rank source, int tag, Communicator& comm, Ref<Message>& message, MPI_Status* status)
{
    if (source == MPI_PROC_NULL) {
        message = message_from_nobody(status);
        return;
    }
    const Ref<Communicator> keep(&comm);
    const engine::Envelope pattern = pattern_for(comm, source, tag);
    message = wrap_message(
        *look_until_found(pattern, [&] { return current_engine().matched_probe(pattern); }), comm, status);
}

void call::improbe(Rank source, int tag, Communicator& comm, int& flag, Ref<Message>& message,
                   MPI_Status* status)
{
    const Ref<Communicator> keep(&comm);
    const engine::Envelope pattern = pattern_for(comm, source, tag);
    if (source == MPI_PROC_NULL) {
        message = message_from_nobody(status);
    } else if (engine::UnexpectedMessage* claimed =
                   look_twice([&] { return current_engine().matched_probe(pattern); })) {
        message = wrap_message(*claimed, comm, status);
    }
    flag = static_cast<bool>(message);
}

void call::mrecv(const Data& buf, MPI_Message& message, MPI_Status* status)
{
    const Ref<Message> taken = take_message(message);
    const Ref<const datatype::Layout> layout(&buf.layout());
    engine::Transfer transfer;
    start_claimed(transfer, *taken, buf.buffer());
    current_engine().wait(transfer);
    try {
        report_transfer(transfer, status);
    } catch (const Failure& failure) {
        throw TargetedFailure(failure, taken->comm.get());
    }
}

void call::imrecv(const Data& buf, MPI_Message& message, MPI_Request& request)
{
    const Ref<Message> taken = take_message(message);
    Request& receive = Request::create(taken->comm.get());
    receive.layout = &buf.layout();
    request = receive.handle();
    start_claimed(receive.transfer, *taken, buf.buffer());
}

} // namespace moor::mpi
