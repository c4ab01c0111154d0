// The collectives that combine data.
#include "mpi/call/coll/collective.hpp"
#include "mpi/generated/collective.hpp"

namespace moor::mpi {
namespace {

// The operands of a rank that both gives data and gets a result.
[[gnu::always_inline]] inline coll::Operands both_operands(const DeferredData& sendbuf, const Data& output,
                                                           const Communicator& comm)
{
    if (is_in_place(sendbuf, comm)) {
        return {output.origin, output.origin, output.count};
    }
    const Data input = sendbuf.get();
    if (input.origin == output.origin) [[unlikely]] {
        require_apart(input.buffer(), output.buffer());
    }
    return {input.origin, output.origin, output.count};
}

void scan_with(coll::Prefix prefix, const DeferredData& sendbuf, const DeferredData& recvbuf, Operator& op,
               Communicator& comm, const CallMode& call_mode)
{
    comm.require_intra();
    const bool has_no_output = prefix == coll::Prefix::exclusive && comm.rank() == 0 &&
                               !sendbuf.is_in_place() && recvbuf.address().value != sendbuf.address().value;
    const Data data = has_no_output ? sendbuf.get() : recvbuf.get();
    const coll::Operands operands =
        has_no_output ? coll::Operands{data.origin, nullptr, data.count} : both_operands(sendbuf, data, comm);
    perform(call_mode, comm, coll::scan, operands, op.reduction(*data.type), prefix);
}

// `shares` is empty if each rank's is `own` items.
void scatter_reduction(const Address& sendbuf, const Address& recvbuf, Named<Count> own,
                       std::vector<Count> shares, const Deferred<Datatype>& type, Operator& op,
                       Communicator& comm, const CallMode& call_mode)
{
    Count total = 0;
    bool overflows = shares.empty() && __builtin_mul_overflow(own.value, comm.size(), &total);
    for (const Count share : shares) {
        overflows |= __builtin_add_overflow(total, share, &total);
    }
    if (overflows) {
        reject(MPI_ERR_COUNT, "the sum of all ranks' {} overflows 64 bits", own.name);
    }

    const bool in_place = is_in_place(sendbuf, comm);
    const Data input =
        data_argument<const void>(in_place ? recvbuf : sendbuf, named(own.name, total), type.handle());
    const Data output = data_argument<const void>(recvbuf, own, type.handle());
    if (!in_place && input.origin == output.origin && output.buffer().size != 0) {
        reject_alias();
    }
    perform(call_mode, comm, coll::reduce_scatter, coll::Operands{input.origin, output.origin, own.value},
            std::move(shares), op.reduction(*input.type));
}

} // namespace

void call::reduce(const DeferredData& sendbuf, const DeferredData& recvbuf, Deferred<Operator> op, Rank root,
                  Communicator& comm, const CallMode& call_mode)
{
    const Role role(comm, root);
    if (!role.is_root && !role.is_member) {
        perform(call_mode, comm, coll::do_nothing);
        return;
    }
    const Data data = role.is_root ? recvbuf.get() : sendbuf.get();
    coll::Operands operands = {data.origin, data.origin, data.count};
    if (role.is_root && role.is_member) {
        operands = both_operands(sendbuf, data, comm);
    }
    perform(call_mode, comm, coll::reduce, operands, op.get().reduction(*data.type), role.root);
}

[[gnu::flatten]] void call::allreduce(const DeferredData& sendbuf, const DeferredData& recvbuf, Operator& op,
                                      Communicator& comm, const CallMode& call_mode)
{
    const Data output = recvbuf.get();
    perform(call_mode, comm, coll::allreduce, both_operands(sendbuf, output, comm),
            op.reduction(*output.type));
}

void call::scan(const DeferredData& sendbuf, const DeferredData& recvbuf, Operator& op, Communicator& comm,
                const CallMode& call_mode)
{
    scan_with(coll::Prefix::inclusive, sendbuf, recvbuf, op, comm, call_mode);
}

void call::exscan(const DeferredData& sendbuf, const DeferredData& recvbuf, Operator& op, Communicator& comm,
                  const CallMode& call_mode)
{
    scan_with(coll::Prefix::exclusive, sendbuf, recvbuf, op, comm, call_mode);
}

void call::reduce_scatter(Address sendbuf, Address recvbuf, WideArray recvcounts, Deferred<Datatype> datatype,
                          Operator& op, Communicator& comm, const CallMode& call_mode)
{
    std::vector<Count> shares = recvcounts.counts(comm.size());
    const Named<Count> own = {recvcounts.name(), shares[comm.rank()]};
    scatter_reduction(sendbuf, recvbuf, own, std::move(shares), datatype, op, comm, call_mode);
}

void call::reduce_scatter_block(Address sendbuf, Address recvbuf, Count recvcount,
                                Deferred<Datatype> datatype, Operator& op, Communicator& comm,
                                const CallMode& call_mode)
{
    scatter_reduction(sendbuf, recvbuf, {"recvcount", recvcount}, {}, datatype, op, comm, call_mode);
}

} // namespace moor::mpi
