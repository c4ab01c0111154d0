#include "rma/create.hpp"

#include "coll/pending.hpp"
#include "datatype/construct.hpp"
#include "engine/engine.hpp"
#include "os/fd_exchange.hpp"
#include "os/random.hpp"
#include "os/unix_socket.hpp"
#include "rma/fault.hpp"
#include "rma/nic_atomics.hpp"

#include <algorithm>
#include <optional>
#include <string>

namespace moor::rma {
namespace {

constexpr Bytes page = 4 * KiB;

// What each rank contributes to the first allgather.
struct SegmentInfo {
    Bytes size;
    Bytes disp_unit;
    Bytes padding; // enough to align the segment, or 0 if it must directly follow the previous one
    Bytes alignment;
    std::uint64_t socket; // names the socket at which a node's leader hands out the memfd
    std::int64_t nic_use;
};

// What each rank contributes to the last allgather.
struct Outcome {
    std::int64_t has_failed;
    Bytes shift; // how much of the padding comes before the segment
};

bool is_allocated(const WindowArgs& args)
{
    return args.flavour == Flavour::allocated || args.flavour == Flavour::shared;
}

// The ranks that will map the same memory as this one, including this one. They all compute the same list.
std::vector<Rank> find_sharing_ranks(const comm::Comm& comm, const WindowArgs& args)
{
    if (!is_allocated(args)) {
        return {comm.rank()};
    }
    engine::Engine& engine = comm.engine();
    std::vector<Rank> sharing_ranks;
    for (Rank rank = 0; rank < comm.size(); rank++) {
        const PeerId peer = comm.peer(rank);
        if (args.flavour == Flavour::shared ? engine.node_of(peer) == engine.node_of(engine.self())
                                            : engine.shares_memory_with(peer)) {
            sharing_ranks.push_back(rank);
        } else if (args.flavour == Flavour::shared) {
            throw_fault(
                Fault::Kind::sharing,
                "rank {} of comm is on another node\n  try: a communicator from MPI_Comm_split_type with "
                "MPI_COMM_TYPE_SHARED",
                rank);
        }
    }
    return sharing_ranks;
}

// A rank that fails still takes part in every collective, so that all ranks learn of the error at the end.
class WindowCreation {
public:
    WindowCreation(comm::Comm& comm, const WindowArgs& args)
        : comm_(comm), args_(args), sharing_ranks_(find_sharing_ranks(comm, args))
    {
    }

    WindowMemory run()
    {
        exchange_sizes();
        attempt([this] { lay_out(); });
        if (is_allocated(args_)) {
            hand_out_memory();
        }
        attempt([this] { memory_ = file_ ? os::Mapping::shared(file_) : os::Mapping::anonymous(total_); });
        return exchange_outcomes();
    }

private:
    template <class Action>
    void attempt(Action action)
    {
        try {
            if (error_.empty()) {
                action();
            }
        } catch (const Error& error) {
            error_ = error.what();
        }
    }

    bool is_leader() const { return sharing_ranks_.size() > 1 && sharing_ranks_.front() == comm_.rank(); }
    bool is_client() const { return sharing_ranks_.front() != comm_.rank(); }
    static std::string socket_name(std::uint64_t number) { return fmt::format("moor/window/{:x}", number); }

    void exchange_sizes()
    {
        const bool may_have_gap = args_.flavour == Flavour::allocated || args_.allows_gaps;
        SegmentInfo own = {args_.size,
                           args_.disp_unit,
                           may_have_gap ? std::max<Bytes>(args_.alignment, alignof(SegmentLocks)) : 0,
                           args_.alignment,
                           0,
                           static_cast<std::int64_t>(NicAtomics::offer(comm_, args_))};
        if (is_leader()) {
            attempt([&] {
                own.socket = os::random_number();
                listener_ = os::listen_abstract(socket_name(own.socket));
            });
        }
        infos_ = allgather_values(comm_, own);
    }

    // The memory holds the locks first, and then the segments in rank order.
    void lay_out()
    {
        total_ = (std::ssize(sharing_ranks_) * Bytes{sizeof(SegmentLocks)} + page - 1) / page * page;
        for (const Rank rank : sharing_ranks_) {
            starts_.push_back(total_);
            if (is_allocated(args_)) {
                const SegmentInfo& segment = infos_[rank];
                total_ = datatype::checked_sum(total_, datatype::checked_sum(segment.size, segment.padding));
            }
        }

        const auto has_padding = [this](Rank rank) { return infos_[rank].padding != 0; };
        const auto first =
            std::ranges::find_if(sharing_ranks_, [this](Rank rank) { return infos_[rank].size != 0; });
        if (is_allocated(args_) && first != sharing_ranks_.end() &&
            std::ranges::none_of(sharing_ranks_, has_padding)) {
            anchor_ = *first;
            infos_[*first].padding = infos_[*first].alignment;
            total_ = datatype::checked_sum(total_, infos_[*first].padding);
        }
    }

    // A client cannot connect while the listen backlog is full, so the leader serves until all ranks have
    // reached the barrier. After a second barrier, no client has to block on its socket.
    void hand_out_memory()
    {
        os::Descriptor connection;
        if (is_client()) {
            attempt([&] {
                connection = os::connect_abstract(socket_name(infos_[sharing_ranks_.front()].socket));
            });
        } else if (is_leader()) {
            attempt([this] { file_ = os::create_memfd(total_); });
        }

        coll::Pending first_barrier(comm_, coll::Exchange::Mode::nonblocking, &coll::barrier);
        first_barrier.start();
        comm_.engine().wait_until([&] {
            if (listener_) {
                os::serve_fd(listener_, file_);
            }
            return first_barrier.is_done();
        });
        barrier(comm_);

        if (is_client()) {
            attempt([&] {
                if (connection) {
                    file_ = os::receive_fd(connection);
                }
                if (!file_) {
                    fail("rank {} did not hand it over (see ulimit -n)", sharing_ranks_.front());
                }
            });
        }
    }

    WindowMemory exchange_outcomes()
    {
        Outcome own = {error_.empty() ? 0 : 1, 0};
        if (const Bytes padding = infos_[comm_.rank()].padding; padding != 0 && error_.empty()) {
            const Bytes start =
                starts_[std::ranges::find(sharing_ranks_, comm_.rank()) - sharing_ranks_.begin()];
            own.shift =
                static_cast<Bytes>(-reinterpret_cast<std::uintptr_t>(memory_.data() + start) % padding);
        }
        const std::vector<Outcome> outcomes = allgather_values(comm_, own);
        if (!error_.empty()) {
            throw_fault(Fault::Kind::memory, "cannot get the window's memory: {}", error_);
        }

        std::vector<Segment> segments(comm_.size());
        for (Rank rank = 0; rank < comm_.size(); rank++) {
            if (outcomes[rank].has_failed != 0) {
                throw_fault(Fault::Kind::memory, "rank {} could not get the window's memory", rank);
            }
            segments[rank] = {nullptr, infos_[rank].size, infos_[rank].disp_unit};
        }
        for (std::size_t index = 0; index < sharing_ranks_.size(); index++) {
            const Rank rank = sharing_ranks_[index];
            segments[rank].locks = reinterpret_cast<SegmentLocks*>(memory_.data()) + index;
            segments[rank].base =
                is_allocated(args_) ? memory_.data() + starts_[index] + outcomes[anchor_.value_or(rank)].shift
                                    : static_cast<std::byte*>(args_.base);
        }
        const auto nic_use = static_cast<NicUse>(std::ranges::min(infos_, {}, &SegmentInfo::nic_use).nic_use);
        return {std::move(memory_), std::move(segments), nic_use};
    }

    comm::Comm& comm_;
    const WindowArgs& args_;
    std::vector<Rank> sharing_ranks_;
    std::vector<SegmentInfo> infos_;
    std::vector<Bytes> starts_; // of each sharing rank's segment, before its padding

    // If the segments have no gaps, this rank's is aligned and all the others shift with it.
    std::optional<Rank> anchor_;

    Bytes total_ = 0;
    os::Descriptor listener_;
    os::Descriptor file_;
    os::Mapping memory_;
    std::string error_;
};

} // namespace

bool is_for_nic(const WindowArgs& args)
{
    return args.flavour != Flavour::dynamic &&
           (is_allocated(args) || datatype::bytes_at(args.base, args.size).is_plain());
}

WindowMemory create_window(comm::Comm& comm, const WindowArgs& args)
{
    return WindowCreation(comm, args).run();
}

void allgather_bytes(comm::Comm& comm, const void* own, void* all, Bytes size)
{
    coll::run(comm, coll::allgather, datatype::plain_bytes(own, size),
              coll::Blocks(datatype::plain_bytes(all, size), size));
}

void barrier(comm::Comm& comm)
{
    coll::run(comm, coll::barrier);
}

} // namespace moor::rma
