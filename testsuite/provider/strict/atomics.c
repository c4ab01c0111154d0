// Atomic operations. They are atomic among themselves and, as on a card, not with the target's CPU.
#include "strict.h"

size_t datatype_size(enum fi_datatype datatype)
{
    switch (datatype) {
    case FI_INT8:
    case FI_UINT8:
        return 1;
    case FI_INT16:
    case FI_UINT16:
        return 2;
    case FI_INT32:
    case FI_UINT32:
    case FI_FLOAT:
        return 4;
    case FI_INT64:
    case FI_UINT64:
    case FI_DOUBLE:
        return 8;
    default:
        return 0;
    }
}

static bool is_real(enum fi_datatype datatype)
{
    return datatype == FI_FLOAT || datatype == FI_DOUBLE;
}

// Slingshot's card takes one element at a time, and cannot multiply.
size_t max_atomic_count(enum fi_datatype datatype, enum fi_op op)
{
    const bool is_arithmetic = op == FI_MIN || op == FI_MAX || op == FI_SUM || op == FI_PROD;
    const bool is_move = op == FI_ATOMIC_READ || op == FI_ATOMIC_WRITE || op == FI_CSWAP;
    const bool is_logic = (op >= FI_LOR && op <= FI_BXOR) || op == FI_MSWAP;
    if (datatype_size(datatype) == 0 || !(is_arithmetic || is_move || (is_logic && !is_real(datatype)))) {
        return 0;
    }
    return personality()->atomics_by_card ? op != FI_PROD : KIB / datatype_size(datatype);
}

int query_atomic(struct fid_domain* domain, enum fi_datatype datatype, enum fi_op op,
                 struct fi_atomic_attr* attributes, uint64_t flags)
{
    (void)domain;
    const bool fits_call = (op >= FI_CSWAP) == ((flags & FI_COMPARE_ATOMIC) != 0) &&
                           (op != FI_ATOMIC_READ || (flags & FI_FETCH_ATOMIC) != 0);
    *attributes = (struct fi_atomic_attr){max_atomic_count(datatype, op), datatype_size(datatype)};
    return attributes->count > 0 && fits_call ? 0 : -FI_EOPNOTSUPP;
}

// An element in the low bytes, as on a little-endian machine.
union element {
    uint64_t bits;
    float single;
    double twice;
};

// A long double holds every value of every datatype exactly.
static long double value_of(union element element, enum fi_datatype datatype)
{
    const size_t unused_bits = 64 - 8 * datatype_size(datatype);
    if (is_real(datatype)) {
        return datatype == FI_FLOAT ? element.single : element.twice;
    }
    if (datatype == FI_INT8 || datatype == FI_INT16 || datatype == FI_INT32 || datatype == FI_INT64) {
        return (int64_t)(element.bits << unused_bits) >> unused_bits;
    }
    return element.bits;
}

static union element add_or_multiply(union element old, union element operand, enum fi_datatype datatype,
                                     bool adds)
{
    if (datatype == FI_FLOAT) {
        old.single = adds ? old.single + operand.single : old.single * operand.single;
    } else if (datatype == FI_DOUBLE) {
        old.twice = adds ? old.twice + operand.twice : old.twice * operand.twice;
    } else {
        old.bits = adds ? old.bits + operand.bits : old.bits * operand.bits;
    }
    return old;
}

static uint64_t combine(union element old, union element operand, union element compare,
                        enum fi_datatype datatype, enum fi_op op)
{
    switch (op) {
    case FI_MIN:
        return value_of(operand, datatype) < value_of(old, datatype) ? operand.bits : old.bits;
    case FI_MAX:
        return value_of(operand, datatype) > value_of(old, datatype) ? operand.bits : old.bits;
    case FI_SUM:
    case FI_PROD:
        return add_or_multiply(old, operand, datatype, op == FI_SUM).bits;
    case FI_LOR:
        return old.bits != 0 || operand.bits != 0;
    case FI_LAND:
        return old.bits != 0 && operand.bits != 0;
    case FI_LXOR:
        return (old.bits != 0) != (operand.bits != 0);
    case FI_BOR:
        return old.bits | operand.bits;
    case FI_BAND:
        return old.bits & operand.bits;
    case FI_BXOR:
        return old.bits ^ operand.bits;
    case FI_CSWAP:
        return value_of(compare, datatype) == value_of(old, datatype) ? operand.bits : old.bits;
    case FI_MSWAP:
        return (operand.bits & compare.bits) | (old.bits & ~compare.bits);
    default:
        return operand.bits;
    }
}

static union element element_at(const void* array, size_t offset, size_t size)
{
    union element element = {0};
    if (array != NULL) {
        memcpy(&element, (const char*)array + offset, size);
    }
    return element;
}

int apply_atomic(const struct operation* operation, pid_t target, struct iovec remote)
{
    const struct request* request = &operation->request;
    const size_t size = datatype_size(request->datatype);
    REQUIRE(!personality()->atomics_by_card || (uintptr_t)remote.iov_base % size == 0,
            "%s: the target is not aligned to %zu bytes", request->call, size);
    char before[KIB];
    char after[KIB];
    int error = copy_with(target, FROM_PEER, &(struct iovec){before, remote.iov_len}, 1, &remote, 1);
    if (error == 0 && request->op != FI_ATOMIC_READ) {
        for (size_t offset = 0; offset < remote.iov_len; offset += size) {
            const uint64_t bits = combine(
                element_at(before, offset, size), element_at(operation->parts->iov_base, offset, size),
                element_at(request->compare, offset, size), request->datatype, request->op);
            memcpy(after + offset, &bits, size);
        }
        error = copy_with(target, TO_PEER, &(struct iovec){after, remote.iov_len}, 1, &remote, 1);
    }
    if (error == 0 && request->result != NULL) {
        memcpy(request->result, before, remote.iov_len);
    }
    return error;
}
