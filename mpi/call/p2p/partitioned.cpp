// Partitioned sends and receives.
//
// They pair up in the order of their initialization: the sender introduces itself with one message, on a
// lane of the communicator that nothing else uses. That names a context of its own, in which each of its
// partitions then travels as an ordinary message, with the partition's index as the tag.
#include "mpi/generated/partitioned.hpp"

#include "mpi/call/p2p/messaging.hpp"

#include <algorithm>

namespace moor::mpi {
namespace {

struct Introduction {
    engine::Context context;
    Count partitions = 0;
    Bytes partition_size = 0;
};

engine::Context introductions_of(const Communicator& comm)
{
    return comm.context().subcontext(engine::Context::subcontexts - 1);
}

// What the two ends share: the buffer, and a count of the sender's partitions still to go in this round.
class Partitioned : public Operation {
public:
    Partitioned(const Address& buf, int partitions, Count count, const Deferred<Datatype>& type)
        : partitions_(partitions), count_(count_argument(named("count", count)))
    {
        Count total = 0;
        if (__builtin_mul_overflow(count, partitions, &total)) {
            reject(MPI_ERR_COUNT, "count is {}, and {} such partitions overflow a 64-bit size", count,
                   partitions);
        }
        const Data data = data_argument<const void>(buf, named("count", total), type.handle());
        origin_ = data.origin;
        layout_ = &data.layout();
    }

    bool is_done() const override { return remaining_ == 0; }

protected:
    struct Piece : engine::Transfer {
        Partitioned* owner = nullptr;
        bool has_started = false;
    };

    void make_pieces(Count count)
    {
        pieces_ = std::vector<Piece>(count);
        for (Piece& piece : pieces_) {
            piece.owner = this;
            piece.on_done = [](engine::Request& done) {
                auto& finished = static_cast<Piece&>(done);
                finished.owner->on_piece_done(&finished - finished.owner->pieces_.data());
            };
        }
    }

    virtual void on_piece_done(Count) { remaining_--; }

    void check_partition(int partition) const
    {
        if (partition < 0 || partition >= partitions_) {
            reject(MPI_ERR_ARG, "partition is {}, but the request has {}", partition, partitions_);
        }
    }

    Bytes partition_size() const { return partitions_ == 0 ? 0 : count_ * layout_->size(); }

    int partitions_;
    Count count_; // in each partition
    std::byte* origin_;
    Ref<const datatype::Layout> layout_;
    std::vector<Piece> pieces_; // one for each of the sender's partitions
    Count remaining_ = 0;
};

class PartitionedSend final : public Partitioned {
public:
    using Partitioned::Partitioned;

    void introduce(Rank dest, int tag, const Communicator& comm)
    {
        make_pieces(partitions_);
        if (dest == MPI_PROC_NULL) {
            return;
        }
        peer_ = comm.peer(dest);
        context_ = current_engine().new_context();
        const Introduction introduction = {context_, partitions_, partition_size()};
        make_ref<AttachedBuffer>(MPI_BUFFER_AUTOMATIC, 0)
            ->send(*peer_, {introductions_of(comm), comm.rank(), tag},
                   datatype::plain_bytes(&introduction, sizeof introduction));
    }

    void start() override
    {
        for (Piece& piece : pieces_) {
            piece.has_started = false;
        }
        remaining_ = partitions_;
    }

    void send(int partition)
    {
        check_partition(partition);
        Piece& piece = pieces_[partition];
        if (std::exchange(piece.has_started, true)) {
            reject(MPI_ERR_ARG, "partition is {}, which has been marked ready before", partition);
        }
        const engine::Envelope envelope = {context_, 0, partition};
        const datatype::Buffer buffer = layout_->buffer(layout_->item(origin_, partition * count_), count_);
        if (!peer_ || current_engine().try_send(*peer_, envelope, buffer)) {
            remaining_--;
        } else {
            current_engine().start_send(piece, *peer_, envelope, buffer);
        }
    }

private:
    std::optional<PeerId> peer_;
    engine::Context context_;
};

class PartitionedReceive final : public Partitioned {
public:
    using Partitioned::Partitioned;

    ~PartitionedReceive() override
    {
        if (greeting_ != nullptr) {
            greeting_->listener = nullptr;
        }
    }

    void await_sender(Rank source, int tag, const Communicator& comm)
    {
        if (source == MPI_PROC_NULL) {
            outcome_ = status_from_nobody;
            return;
        }
        outcome_ = {source, tag};
        greeting_ = new Greeting;
        greeting_->listener = this;
        greeting_->on_done = on_greeting;
        current_engine().start_receive(*greeting_, {introductions_of(comm), source, tag},
                                       datatype::plain_bytes(&greeting_->introduction, sizeof(Introduction)));
    }

    void start() override
    {
        remaining_ = 1; // until the sender is known
        if (greeting_ == nullptr) {
            post_pieces();
        }
    }

    void report(MPI_Status& status) override
    {
        store_status(&status, outcome_);
        if (outcome_.sent_size > outcome_.size) {
            reject_truncation(outcome_);
        }
        status.MPI_ERROR = MPI_SUCCESS; // MPICH sets it for these requests, and programs look at it
    }

    bool has_arrived(int partition) const
    {
        check_partition(partition);
        if (is_done() || greeting_ != nullptr) {
            return is_done();
        }
        const Bytes begin = std::min(partition * partition_size(), outcome_.size);
        const Bytes end = std::min(begin + partition_size(), outcome_.size);
        if (begin == end) { // with no bytes to go by, the partitions divide the sender's evenly
            return have_arrived(partition * sender_.partitions / partitions_,
                                ((partition + 1) * sender_.partitions - 1) / partitions_);
        }
        return have_arrived(begin / sender_.partition_size, (end - 1) / sender_.partition_size);
    }

private:
    bool have_arrived(Count first, Count last) const
    {
        return std::none_of(pieces_.begin() + first, pieces_.begin() + last + 1,
                            [](const Piece& piece) { return piece.has_started; });
    }

    // It outlives a request that is freed early, so that the next one does not meet this one's sender.
    struct Greeting : engine::Transfer {
        Introduction introduction;
        PartitionedReceive* listener = nullptr;
    };

    static void on_greeting(engine::Request& done)
    {
        const std::unique_ptr<Greeting> greeting(static_cast<Greeting*>(&done));
        if (greeting->listener != nullptr) {
            greeting->listener->meet(greeting->introduction);
        }
    }

    void meet(const Introduction& sender)
    {
        greeting_ = nullptr;
        sender_ = sender;
        outcome_.sent_size = sender.partitions * sender.partition_size;
        outcome_.size = std::min(outcome_.sent_size, whole().size);
        make_pieces(sender.partitions);
        if (!whole().is_contiguous() && sender.partition_size % layout_->size() != 0) {
            staging_ = std::make_unique_for_overwrite<std::byte[]>(outcome_.size);
        }
        if (!is_done()) {
            post_pieces();
        }
    }

    datatype::Buffer whole() const { return layout_->buffer(origin_, partitions_ * count_); }
    Bytes offset_of(Count piece) const { return std::min(piece * sender_.partition_size, outcome_.size); }

    datatype::Buffer place_for(Count piece) const
    {
        const Bytes offset = offset_of(piece);
        const Bytes size = offset_of(piece + 1) - offset;
        if (staging_ != nullptr || whole().is_contiguous()) {
            return datatype::plain_bytes((staging_ != nullptr ? staging_.get() : whole().address) + offset,
                                         size);
        }
        return layout_->buffer(layout_->item(origin_, offset / layout_->size()), size / layout_->size());
    }

    void post_pieces()
    {
        remaining_ = sender_.partitions;
        for (int index = 0; index < sender_.partitions; index++) {
            pieces_[index].has_started = true;
            current_engine().start_receive(pieces_[index], {sender_.context, 0, index}, place_for(index));
        }
    }

    void on_piece_done(Count piece) override
    {
        if (staging_ != nullptr) {
            const datatype::Buffer staged = place_for(piece);
            datatype::unpack(whole(), offset_of(piece), staged.address, staged.size);
        }
        pieces_[piece].has_started = false;
        remaining_--;
    }

    Greeting* greeting_ = nullptr; // while the sender is unknown
    Introduction sender_;
    engine::Status outcome_;
    std::unique_ptr<std::byte[]> staging_; // only if the sender's partitions end inside our items
};

template <class End>
End& partitioned_end(MPI_Request handle, const char* maker)
{
    End* end = handle == abi::finished_request
                   ? nullptr
                   : dynamic_cast<End*>(object<Request>(named("request", handle)).operation.get());
    if (end == nullptr) {
        reject(MPI_ERR_REQUEST, "request is {:#x}, which is not from {}", abi::key_of(handle), maker);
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
    auto send = std::make_unique<PartitionedSend>(buf, partitions, count, datatype);
    send->introduce(dest, tag, comm);
    request = persist_operation(&comm, std::move(send));
}

void call::precv_init(Address buf, int partitions, Count count, Deferred<Datatype> datatype, Rank source,
                      int tag, Communicator& comm, Info*, MPI_Request& request)
{
    auto receive = std::make_unique<PartitionedReceive>(buf, partitions, count, datatype);
    receive->await_sender(source, tag, comm);
    request = persist_operation(&comm, std::move(receive));
}

// All three make progress, because the program is likely to go on computing rather than to wait.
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
        send.send(partition);
    }
    current_engine().progress();
}

void call::pready_list(int, std::span<const int> array_of_partitions, MPI_Request request)
{
    PartitionedSend& send = active_send(request);
    for (const int partition : array_of_partitions) {
        send.send(partition);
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
