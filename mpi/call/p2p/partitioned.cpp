// Partitioned sends and receives: their arguments and requests. The protocol is in src/partitioned.
#include "mpi/generated/partitioned.hpp"

#include "mpi/call/p2p/messaging.hpp"
#include "partitioned/receiver.hpp"
#include "partitioned/sender.hpp"

namespace moor::mpi {
namespace {

partitioned::Buffer partitioned_buffer(const Address& buf, int partitions, Count count,
                                       const Deferred<Datatype>& type)
{
    Count total = 0;
    if (__builtin_mul_overflow(count_argument(named("count", count)), partitions, &total)) {
        reject(MPI_ERR_COUNT, "count is {}, and {} such partitions overflow a 64-bit size", count,
               partitions);
    }
    const Data data = data_argument<const void>(buf, named("count", total), type.handle());
    return {data.origin, Ref<const datatype::Layout>(&data.layout()), partitions, count};
}

void check_partition(int partition, int partitions)
{
    if (partition < 0 || partition >= partitions) {
        reject(MPI_ERR_ARG, "partition is {}, but the request has {}", partition, partitions);
    }
}

class PartitionedSend final : public Operation {
public:
    PartitionedSend(partitioned::Buffer buffer, Rank dest, int tag, const Communicator& comm)
        : sender_(current_engine(), std::move(buffer))
    {
        if (dest != MPI_PROC_NULL) {
            sender_.connect(comm.peer(dest), envelope_for(comm, tag));
        }
    }

    void start() override { sender_.start(); }
    bool is_done() const override { return sender_.is_done(); }

    void mark_ready(int partition)
    {
        check_partition(partition, sender_.partitions());
        if (sender_.is_ready(partition)) {
            reject(MPI_ERR_ARG, "partition is {}, which has been marked ready before", partition);
        }
        sender_.send(partition);
    }

private:
    partitioned::Sender sender_;
};

class PartitionedReceive final : public Operation {
public:
    PartitionedReceive(partitioned::Buffer buffer, Rank source, int tag, const Communicator& comm)
        : receiver_(current_engine(), std::move(buffer)),
          source_(source),
          tag_(source == MPI_PROC_NULL ? MPI_ANY_TAG : tag)
    {
        if (source != MPI_PROC_NULL) {
            receiver_.connect({comm.context(), source, tag});
        }
    }

    void start() override { receiver_.start(); }
    bool is_done() const override { return receiver_.is_done(); }

    void report(MPI_Status& status) override
    {
        const engine::Status outcome = {source_, tag_, receiver_.received_size(), receiver_.sent_size()};
        store_status(&status, outcome);
        if (outcome.sent_size > outcome.size) {
            reject_truncation(outcome);
        }
        status.MPI_ERROR = MPI_SUCCESS; // MPICH sets it for these requests, and programs look at it
    }

    bool has_arrived(int partition) const
    {
        check_partition(partition, receiver_.partitions());
        return receiver_.has_arrived(partition);
    }

private:
    partitioned::Receiver receiver_;
    Rank source_;
    int tag_;
};

template <class End>
End& partitioned_end(MPI_Request handle, const char* init_call)
{
    End* end = handle == abi::finished_request
                   ? nullptr
                   : dynamic_cast<End*>(object<Request>(named("request", handle)).operation.get());
    if (end == nullptr) {
        reject(MPI_ERR_REQUEST, "request is {:#x}, which is not from {}", abi::key_of(handle), init_call);
    }
    return *end;
}

PartitionedSend& active_send(MPI_Request handle)
{
    auto& send = partitioned_end<PartitionedSend>(handle, "MPI_Psend_init");
    if (!find<Request>(handle)->is_active) {
        reject(MPI_ERR_REQUEST, "request is {:#x}, which has not been started", abi::key_of(handle));
    }
    return send;
}

} // namespace

void call::psend_init(Address buf, int partitions, Count count, Deferred<Datatype> datatype, Rank dest,
                      int tag, Communicator& comm, Info*, MPI_Request& request)
{
    partitioned::Buffer buffer = partitioned_buffer(buf, partitions, count, datatype);
    request = persist_operation(&comm, std::make_unique<PartitionedSend>(std::move(buffer), dest, tag, comm));
}

void call::precv_init(Address buf, int partitions, Count count, Deferred<Datatype> datatype, Rank source,
                      int tag, Communicator& comm, Info*, MPI_Request& request)
{
    partitioned::Buffer buffer = partitioned_buffer(buf, partitions, count, datatype);
    request =
        persist_operation(&comm, std::make_unique<PartitionedReceive>(std::move(buffer), source, tag, comm));
}

// The MPI_Pready calls make progress, because the program is likely to compute next rather than to wait.
void call::pready(int partition, MPI_Request request)
{
    call::pready_range(partition, partition, request);
}

void call::pready_range(int partition_low, int partition_high, MPI_Request request)
{
    PartitionedSend& send = active_send(request);
    if (partition_low > partition_high) {
        reject(MPI_ERR_ARG, "partition_low is {}, which is above partition_high, {}", partition_low,
               partition_high);
    }
    for (int partition = partition_low; partition <= partition_high; partition++) {
        send.mark_ready(partition);
    }
    current_engine().progress();
}

void call::pready_list(int, std::span<const int> array_of_partitions, MPI_Request request)
{
    PartitionedSend& send = active_send(request);
    for (const int partition : array_of_partitions) {
        send.mark_ready(partition);
    }
    current_engine().progress();
}

void call::parrived(MPI_Request request, int partition, int& flag)
{
    if (request == MPI_REQUEST_NULL) {
        flag = true;
        return;
    }
    const auto& receive = partitioned_end<PartitionedReceive>(request, "MPI_Precv_init");
    if (!receive.has_arrived(partition)) {
        current_engine().poll();
    }
    flag = receive.has_arrived(partition);
}

} // namespace moor::mpi
