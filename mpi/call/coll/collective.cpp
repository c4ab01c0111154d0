#include "mpi/call/coll/collective.hpp"

#include "coll/context_id.hpp"

namespace moor::mpi {

void reject_mismatch(const coll::Mismatch& mismatch)
{
    std::string seen = fmt::format("this rank has {} bytes, and another does not", mismatch.expected);
    if (mismatch.sender != coll::Mismatch::unknown) {
        const bool is_remote = mismatch.sender < 0;
        seen =
            fmt::format("{}rank {} sent {} bytes where {} were expected{}", is_remote ? "remote " : "",
                        is_remote ? coll::in_remote_group(mismatch.sender) : mismatch.sender, mismatch.sent,
                        mismatch.expected, mismatch.sent == 0 ? ", or passed on such an error" : "");
    }
    reject(MPI_ERR_TRUNCATE,
           "the ranks disagree on the amount of data: {}\n"
           "  try: check that counts and datatypes match on all ranks, and that all make the same call",
           seen);
}

void reject_alias()
{
    reject(MPI_ERR_BUFFER, "sendbuf and recvbuf overlap\n  try: MPI_IN_PLACE");
}

engine::Context agree_on_context(comm::Comm& core)
{
    engine::Context context;
    perform_now(core, coll::allocate_context, &context);
    return context;
}

std::vector<datatype::Buffer> DeferredBlocks::get(Count length) const
{
    if (address_.is_in_place()) {
        reject(MPI_ERR_BUFFER, "{} is MPI_IN_PLACE, which is not allowed here", address_.name);
    }
    const std::vector<Count> counts = counts_.counts(length);
    const std::vector<Count> displacements = displacements_.first(length);
    const auto* common_type = std::get_if<Named<MPI_Datatype>>(&types_);

    std::vector<datatype::Buffer> blocks(length);
    for (Count index = 0; index < length; index++) {
        if (counts[index] == 0) {
            continue;
        }
        const Named<MPI_Datatype> type = common_type != nullptr
                                             ? *common_type
                                             : ObjectArray<Datatype>(std::get<1>(types_))[index].handle();
        const Bytes unit = common_type != nullptr ? object<Datatype>(type).layout().extent() : 1;
        Bytes offset = 0;
        if (__builtin_mul_overflow(displacements[index], unit, &offset)) {
            reject(MPI_ERR_ARG, "{}[{}] is {}, and so many extents overflow a 64-bit address",
                   displacements_.name(), index, displacements[index]);
        }

        // Displacements in bytes may be addresses, so only then can a null buffer be MPI_BOTTOM for any
        // datatype.
        std::byte* const origin = datatype::displace(address_.value, offset);
        const void* const checked = common_type != nullptr ? address_.value : origin;
        const Data data =
            data_argument(named(address_.name, checked), named(counts_.name(), counts[index]), type);
        blocks[index] = data.layout().buffer(origin, data.count);
    }
    return blocks;
}

} // namespace moor::mpi
