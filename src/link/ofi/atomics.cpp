#include "link/ofi/atomics.hpp"

#include <rdma/fi_atomic.h>

#include <bit>

namespace moor::link::ofi {
namespace {

fi_op operator_of(AtomicKind kind)
{
    constexpr fi_op in_order[] = {FI_ATOMIC_READ, FI_ATOMIC_WRITE, FI_CSWAP, FI_MIN,  FI_MAX, FI_SUM, FI_PROD,
                                  FI_LAND,        FI_LOR,          FI_LXOR,  FI_BAND, FI_BOR, FI_BXOR};
    static_assert(std::size(in_order) == std::size_t(AtomicKind::Operator::bitwise_xor) + 1);
    return in_order[std::size_t(kind.operation)];
}

fi_datatype datatype_of(AtomicKind kind)
{
    if (kind.type == AtomicKind::Type::floating) {
        return kind.size == sizeof(float) ? FI_FLOAT : FI_DOUBLE;
    }
    constexpr fi_datatype signed_types[] = {FI_INT8, FI_INT16, FI_INT32, FI_INT64};
    constexpr fi_datatype unsigned_types[] = {FI_UINT8, FI_UINT16, FI_UINT32, FI_UINT64};
    const int index = std::countr_zero(kind.size);
    return kind.type == AtomicKind::Type::signed_integer ? signed_types[index] : unsigned_types[index];
}

} // namespace

// The operands are not registered.
bool Atomics::supports(AtomicKind kind) const
{
    const Domain& domain = endpoint_.domain();
    if (!domain.provider().nic_atomics || (endpoint_.info().caps & FI_ATOMIC) == 0 ||
        domain.needs_registration()) {
        return false;
    }
    fi_atomic_attr found = {};
    const std::uint64_t call =
        kind.operation == AtomicKind::Operator::compare_swap ? FI_COMPARE_ATOMIC : FI_FETCH_ATOMIC;
    return fi_query_atomic(domain.get(), datatype_of(kind), operator_of(kind), &found, call) == 0 &&
           found.count >= 1 && found.size == kind.size;
}

// Without FI_DELIVERY_COMPLETE, cxi may answer while the new value is still in the NIC's cache.
bool Atomics::post(PeerId peer, const AtomicOp& atomic, void* owner)
{
    Fetch& fetch = fetches_.take(*this);
    fetch.peer = peer;
    fetch.op = atomic;
    fetch.fetched = 0;
    fetch.owner = owner;

    void* descriptor = nullptr;
    const fi_ioc operand = {&fetch.op.operand, 1};
    const fi_ioc expected = {&fetch.op.expected, 1};
    fi_ioc result = {&fetch.fetched, 1};
    const fi_rma_ioc remote = {atomic.remote.address, 1, atomic.remote.key};
    const fi_msg_atomic message = {&operand,
                                   &descriptor,
                                   1,
                                   peers_.handle_of(peer),
                                   &remote,
                                   1,
                                   datatype_of(atomic.kind),
                                   operator_of(atomic.kind),
                                   fetch.context(),
                                   0};
    constexpr std::uint64_t flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
    const bool is_swap = atomic.kind.operation == AtomicKind::Operator::compare_swap;
    const ssize_t posted =
        is_swap ? fi_compare_atomicmsg(endpoint_.get(), &message, &expected, &descriptor, 1, &result,
                                       &descriptor, 1, flags)
                : fi_fetch_atomicmsg(endpoint_.get(), &message, &result, &descriptor, 1, flags);
    if (posted != 0) {
        fetches_.release(fetch);
    }
    return peers_.accepted(posted, is_swap ? "fi_compare_atomicmsg" : "fi_fetch_atomicmsg", peer);
}

void Atomics::Fetch::on_failed(Listener& listener)
{
    atomics.fetches_.release(*this);
    listener.on_bulk_failed(owner);
}

void Atomics::Fetch::on_complete(const Completion&, Listener& listener)
{
    *op.old_value = fetched;
    atomics.fetches_.release(*this);
    listener.on_bulk_done(owner, op.kind.size);
}

} // namespace moor::link::ofi
