// A send and a receive in one call.
#include "mpi/call/p2p/send_recv_probe.hpp"

namespace moor::mpi {
namespace {

class Exchange final : public Operation {
public:
    struct Half {
        const Data& data;
        Rank peer;
        int tag;
    };

    // With `replaces`, both halves have the same data.
    Exchange(const Half& out, const Half& in, Communicator& comm, bool replaces)
        : comm_(comm),
          outgoing_(out.data.buffer()),
          incoming_(in.data.buffer()),
          outgoing_layout_(outgoing_.layout),
          incoming_layout_(incoming_.layout),
          dest_(out.peer),
          send_tag_(out.tag),
          source_(in.peer),
          receive_tag_(in.tag),
          replaces_(replaces)
    {
    }

    // The send goes first: nothing arrives before progress is made, and the peer gets it sooner.
    void start() override
    {
        if (try_send(outgoing_, dest_, send_tag_, comm_)) {
            finish_at_once(send_);
        } else {
            if (replaces_ && source_ != MPI_PROC_NULL) {
                copy_outgoing();
            }
            current_engine().start_send(send_, comm_.peer(dest_), envelope_for(comm_, send_tag_), outgoing_);
        }
        start_receive(receive_, pattern_for(comm_, source_, receive_tag_), source_, incoming_);
    }

    bool is_done() const override { return send_.done && receive_.done; }
    void report(MPI_Status& status) override { report_transfer(receive_, &status); }

    // One half cannot be cancelled alone, so the operation goes on, which the standard allows.
    void cancel() override {}

    engine::Transfer* receive() override { return &receive_; }

    void run(MPI_Status* status)
    {
        send_.is_blocking = true;
        start();
        current_engine().wait_until([this] { return is_done(); });
        report_transfer(receive_, status);
    }

private:
    void copy_outgoing()
    {
        copy_ = std::make_unique_for_overwrite<std::byte[]>(outgoing_.size);
        datatype::pack(outgoing_, 0, copy_.get(), outgoing_.size);
        outgoing_ = datatype::plain_bytes(copy_.get(), outgoing_.size);
    }

    Communicator& comm_; // only for `start`
    datatype::Buffer outgoing_;
    datatype::Buffer incoming_;
    Ref<const datatype::Layout> outgoing_layout_;
    Ref<const datatype::Layout> incoming_layout_;
    Rank dest_;
    int send_tag_;
    Rank source_;
    int receive_tag_;
    bool replaces_;
    std::unique_ptr<std::byte[]> copy_;
    engine::Transfer send_;
    engine::Transfer receive_;
};

MPI_Request start_exchange(const Exchange::Half& out, const Exchange::Half& in, Communicator& comm,
                           bool replaces)
{
    return start_operation(&comm, std::make_unique<Exchange>(out, in, comm, replaces));
}

} // namespace

void call::sendrecv(const Data& sendbuf, Rank dest, int sendtag, const Data& recvbuf, Rank source,
                    int recvtag, Communicator& comm, MPI_Status* status)
{
    Exchange({sendbuf, dest, sendtag}, {recvbuf, source, recvtag}, comm, false).run(status);
}

void call::sendrecv_replace(const Data& buf, Rank dest, int sendtag, Rank source, int recvtag,
                            Communicator& comm, MPI_Status* status)
{
    Exchange({buf, dest, sendtag}, {buf, source, recvtag}, comm, true).run(status);
}

void call::isendrecv(const Data& sendbuf, Rank dest, int sendtag, const Data& recvbuf, Rank source,
                     int recvtag, Communicator& comm, MPI_Request& request)
{
    request = start_exchange({sendbuf, dest, sendtag}, {recvbuf, source, recvtag}, comm, false);
}

void call::isendrecv_replace(const Data& buf, Rank dest, int sendtag, Rank source, int recvtag,
                             Communicator& comm, MPI_Request& request)
{
    request = start_exchange({buf, dest, sendtag}, {buf, source, recvtag}, comm, true);
}

} // namespace moor::mpi
