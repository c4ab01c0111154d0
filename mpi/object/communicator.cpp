#include "mpi/object/communicator.hpp"

#include "mpi/object/library.hpp"

namespace moor::mpi {

// Sessions may create communicators before MPI_Init, and must leave these two their slots.
void Communicator::define_predefined()
{
    handles_of<Communicator>.define(abi::key_of(MPI_COMM_WORLD), nullptr);
    handles_of<Communicator>.define(abi::key_of(MPI_COMM_SELF), nullptr);
}

Communicator::Communicator(engine::Context context, Ref<const engine::Group> group, Rank rank,
                           Errhandler& first_errhandler)
    : ErrorTarget(first_errhandler), context_(context), rank_(rank), local_(std::move(group)), remote_(local_)
{
}

void open_world_communicators()
{
    engine::Runtime& runtime = current_runtime();
    predefine(MPI_COMM_WORLD, make_ref<Communicator>(runtime.engine().world_context(), runtime.world(),
                                                     runtime.identity().rank, Errhandler::initial()));
    predefine(MPI_COMM_SELF, make_ref<Communicator>(runtime.engine().new_context(), runtime.self(), 0,
                                                    Errhandler::initial()));
}

void close_world_communicators()
{
    undefine(*find<Communicator>(MPI_COMM_SELF));
    undefine(*find<Communicator>(MPI_COMM_WORLD));
}

} // namespace moor::mpi
