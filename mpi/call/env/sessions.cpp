// Sessions and their process sets.
#include "mpi/call/dpm/spawn.hpp"
#include "mpi/call/env/threads.hpp"
#include "mpi/generated/environment.hpp"
#include "mpi/object/memory_kinds.hpp"
#include "util/parse_values.hpp"

namespace moor::mpi {
namespace {

struct ProcessSet {
    std::string_view name;
    const Ref<const comm::Group>& (runtime::Runtime::*members)() const;
};

constexpr std::array<ProcessSet, 2> process_sets = {{
    {"mpi://WORLD", &runtime::Runtime::world},
    {"mpi://SELF", &runtime::Runtime::self},
}};

const Ref<const comm::Group>& members_of(std::string_view pset_name)
{
    for (const ProcessSet& set : process_sets) {
        if (lowercase(set.name) == lowercase(pset_name)) {
            return (current_runtime().*set.members)();
        }
    }
    reject(MPI_ERR_ARG, "pset_name is \"{}\", which is no process set\n  try: mpi://WORLD or mpi://SELF",
           pset_name);
}

// A session belongs to a library that cannot know about the program's threads, so it is safe by default.
int requested_thread_level(const Info* info)
{
    const auto requested = value_in(info, "thread_level");
    if (!requested) {
        return MPI_THREAD_MULTIPLE;
    }
    for (const ThreadLevel& level : thread_levels) {
        if (lowercase(level.name) == lowercase(trim(*requested))) {
            return level.value;
        }
    }
    reject(MPI_ERR_INFO_VALUE, "thread_level is \"{}\", which is no level\n  try: MPI_THREAD_MULTIPLE",
           *requested);
}

} // namespace

void call::session_init(Info* info, Errhandler& errhandler, Ref<Session>& session)
{
    errhandler.require(Errhandler::Suits::session);
    session = make_ref<Session>(errhandler, requested_thread_level(info), grant_memory_kinds(info));
    add_client(session->thread_level);
    connect_to_parent();
}

void call::session_finalize(Session& session)
{
    if (const Ref<AttachedBuffer> buffer = std::exchange(session.buffer, nullptr)) {
        buffer->flush();
    }
    remove_client(runtime::Runtime::ReleaseMode::local);
}

void call::session_get_info(Session& session, Ref<Info>& info_used)
{
    info_used = make_ref<Info>();
    info_used->set("thread_level", thread_level_for(session.thread_level).name);
    info_used->set(memory_kinds_key, session.memory_kinds);
}

void call::session_get_num_psets(Session&, Info*, int& npset_names)
{
    npset_names = process_sets.size();
}

void call::session_get_nth_pset(Session&, Info*, int n, int& pset_len, char* pset_name)
{
    if (n < 0 || n >= std::ssize(process_sets)) {
        reject(MPI_ERR_ARG, "n is {}, but the process sets are 0 to {}", n, process_sets.size() - 1);
    }
    if (natural(named("pset_len", pset_len)) > 0) {
        copy_text(process_sets[n].name, non_null(named("pset_name", pset_name)), pset_len);
    }
    pset_len = static_cast<int>(process_sets[n].name.size()) + 1;
}

void call::session_get_pset_info(Session&, std::string_view pset_name, Ref<Info>& info)
{
    info = make_ref<Info>();
    info->set("mpi_size", std::to_string(members_of(pset_name)->size()));
}

void call::group_from_session_pset(Session& session, std::string_view pset_name, Ref<Group>& newgroup)
{
    newgroup = make_ref<Group>(members_of(pset_name), &session);
}

} // namespace moor::mpi
