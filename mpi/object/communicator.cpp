#include "mpi/object/communicator.hpp"

#include "mpi/object/library.hpp"
#include "mpi/object/memory_kinds.hpp"
#include "util/parse_values.hpp"

namespace moor::mpi {
namespace {

// The assertions that a program may give as hints. They are stored and reported, but not used.
constexpr const char* communicator_assertions[] = {
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
};

std::vector<const comm::Comm*>& traced_cores()
{
    static auto* const cores = new std::vector<const comm::Comm*>;
    return *cores;
}

std::optional<runtime::ContextOwner> find_owner(const engine::Context& context)
{
    std::optional<runtime::ContextOwner> owner;
    for (const comm::Comm* core : traced_cores()) {
        if (core->context() == context) {
            owner = {"a communicator that is being made", core->local_group().get(),
                     core->remote_group().get()};
        }
    }
    handles_of<Communicator>.for_each([&](const void* object) {
        const auto& comm = *static_cast<const Communicator*>(object);
        if (comm.context() == context) {
            // The number tells duplicates apart, and is the same on all their ranks.
            const auto number = static_cast<std::uint16_t>(context.origin * 257 +
                                                           context.serial / engine::Context::subcontexts);
            owner = {!comm.name.empty() ? comm.name
                     : comm.is_inter()  ? fmt::format("intercommunicator {:04x}", number)
                                        : fmt::format("communicator {:04x} of size {}", number, comm.size()),
                     comm.core.local_group().get(), comm.core.remote_group().get()};
        }
    });
    return owner;
}

void open_predefined(MPI_Comm handle, const char* name, comm::Comm core)
{
    const auto comm = make_ref<Communicator>(std::move(core), Errhandler::initial(), nullptr);
    comm->name = name;
    predefine(handle, comm);
}

} // namespace

// Sessions may create communicators before MPI_Init, and must leave these two their slots.
void Communicator::define_predefined()
{
    runtime::WaitReporter::find_owner = find_owner;
    handles_of<Communicator>.define(abi::key_of(MPI_COMM_WORLD), nullptr);
    handles_of<Communicator>.define(abi::key_of(MPI_COMM_SELF), nullptr);
}

Communicator::Communicator(comm::Comm members, Errhandler& first_errhandler, Session* origin)
    : ErrorTarget(first_errhandler), core(std::move(members)), session(origin)
{
    first_errhandler.note_use();
}

Ref<Communicator> Communicator::derive(comm::Comm members) const
{
    Ref<Communicator> derived = make_ref<Communicator>(std::move(members), *errhandler, session.get());
    derived->job_watches = job_watches;
    return derived;
}

void Communicator::require_intra(const char* argument) const
{
    if (is_inter()) {
        reject(MPI_ERR_COMM, "{} is an intercommunicator, which this call does not take", argument);
    }
}

void Communicator::require_inter(const char* argument) const
{
    if (!is_inter()) {
        reject(MPI_ERR_COMM, "{} is not an intercommunicator", argument);
    }
}

void Communicator::set_hints(const Info* info)
{
    if (info == nullptr) {
        return;
    }
    for (const char* key : communicator_assertions) {
        if (const auto is_asserted = parse_flag(info->get(key).value_or(""))) {
            set_hint(key, *is_asserted ? "true" : "false");
        }
    }
    if (const auto kinds = asserted_memory_kinds(info, session.get())) {
        set_hint(asserted_kinds_key, *kinds);
    }
}

void Communicator::set_hint(std::string_view key, std::string_view value)
{
    hints_ = hints();
    hints_->set(key, value);
}

Ref<Info> Communicator::hints() const
{
    if (hints_) {
        return hints_->copy();
    }
    Ref<Info> defaults = make_ref<Info>();
    for (const char* key : communicator_assertions) {
        defaults->set(key, "false");
    }
    defaults->set(memory_kinds_key, memory_kinds_of(session.get()));
    return defaults;
}

comm::Comm make_core(engine::Context context, Ref<const comm::Group> local, Ref<const comm::Group> remote)
{
    return current_runtime().make_comm(context, std::move(local), std::move(remote));
}

TracedComm::TracedComm(const comm::Comm& core) : core_(core)
{
    runtime::WaitReporter::find_owner = find_owner;
    traced_cores().push_back(&core);
}

TracedComm::~TracedComm()
{
    std::erase(traced_cores(), &core_);
}

void open_world_communicators()
{
    runtime::Runtime& runtime = current_runtime();
    open_predefined(MPI_COMM_WORLD, "MPI_COMM_WORLD",
                    make_core(runtime.engine().world_context(), runtime.world()));
    open_predefined(MPI_COMM_SELF, "MPI_COMM_SELF",
                    make_core(runtime.engine().new_context(), runtime.self()));
}

void close_world_communicators()
{
    undefine(*find<Communicator>(MPI_COMM_SELF));
    undefine(*find<Communicator>(MPI_COMM_WORLD));
}

} // namespace moor::mpi
