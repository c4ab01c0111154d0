#include "mpi/generated/operator.hpp"

namespace moor::mpi {

void call::op_create(MPI_User_function* function, bool commutative, Ref<Operator>& made)
{
    made = make_ref<Operator>(function, commutative);
}

void call::op_create_c(MPI_User_function_c* function, bool commutative, Ref<Operator>& made)
{
    made = make_ref<Operator>(function, commutative);
}

void call::op_free(Operator& op)
{
    if (op.is_predefined()) {
        reject(MPI_ERR_OP, "op is predefined, and cannot be freed");
    }
}

void call::op_commutative(Operator& op, int& commutative)
{
    commutative = op.is_commutative() ? 1 : 0;
}

void call::reduce_local(const Data& in, const Data& in_and_out, Operator& op)
{
    const datatype::Reduction reduction = op.reduction(*in.type);
    if (in.count != 0 && in.origin == in_and_out.origin) {
        reject(MPI_ERR_BUFFER, "inbuf and inoutbuf are the same address");
    }
    reduction.apply(in.origin, in_and_out.origin, in.count);
}

} // namespace moor::mpi
