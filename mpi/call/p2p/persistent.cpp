// Persistent sends and receives.
#include "mpi/call/p2p/send_recv_probe.hpp"

namespace moor::mpi {
namespace {

class PersistentTransfer final : public Operation {
public:
    enum class Action { send, synchronous_send, buffered_send, receive };

    PersistentTransfer(Action action, const Data& data, Rank peer, int tag, Communicator& comm)
        : action_(action),
          peer_(peer),
          tag_(tag),
          buffer_(data.buffer()),
          layout_(buffer_.layout),
          comm_(comm)
    {
    }

    void start() override
    {
        switch (action_) {
        case Action::receive:
            start_receive(transfer_, pattern_for(comm_, peer_, tag_), peer_, buffer_);
            break;
        case Action::send:
            send_unless(try_send(buffer_, peer_, tag_, comm_), engine::SendMode::standard);
            break;
        case Action::synchronous_send:
            send_unless(peer_ == MPI_PROC_NULL, engine::SendMode::synchronous);
            break;
        case Action::buffered_send:
            send_buffered(buffer_, peer_, tag_, comm_);
            finish_at_once(transfer_);
            break;
        }
    }

    bool is_done() const override { return transfer_.done; }
    void report(MPI_Status& status) override { report_transfer(transfer_, &status); }

    void cancel() override
    {
        if (!transfer_.done) {
            current_engine().cancel(transfer_);
        }
    }

    engine::Transfer* receive() override { return action_ == Action::receive ? &transfer_ : nullptr; }

private:
    void send_unless(bool is_sent, engine::SendMode mode)
    {
        if (is_sent) {
            finish_at_once(transfer_);
        } else {
            current_engine().start_send(transfer_, comm_.peer(peer_), envelope_for(comm_, tag_), buffer_,
                                        mode);
        }
    }

    Action action_;
    Rank peer_;
    int tag_;
    datatype::Buffer buffer_;
    Ref<const datatype::Layout> layout_;
    Communicator& comm_; // the request keeps it alive
    engine::Transfer transfer_;
};

MPI_Request persist(PersistentTransfer::Action action, const Data& data, Rank peer, int tag,
                    Communicator& comm)
{
    return persist_operation(&comm, std::make_unique<PersistentTransfer>(action, data, peer, tag, comm));
}

} // namespace

void call::send_init(const Data& buf, Rank dest, int tag, Communicator& comm, MPI_Request& request)
{
    request = persist(PersistentTransfer::Action::send, buf, dest, tag, comm);
}

void call::ssend_init(const Data& buf, Rank dest, int tag, Communicator& comm, MPI_Request& request)
{
    request = persist(PersistentTransfer::Action::synchronous_send, buf, dest, tag, comm);
}

void call::bsend_init(const Data& buf, Rank dest, int tag, Communicator& comm, MPI_Request& request)
{
    request = persist(PersistentTransfer::Action::buffered_send, buf, dest, tag, comm);
}

void call::recv_init(const Data& buf, Rank source, int tag, Communicator& comm, MPI_Request& request)
{
    request = persist(PersistentTransfer::Action::receive, buf, source, tag, comm);
}

} // namespace moor::mpi
