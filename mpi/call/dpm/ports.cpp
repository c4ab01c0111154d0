// Joining groups through a port or a socket, and parting them again.
#include "client/singleton.hpp"
#include "dpm/port.hpp"
#include "mpi/call/dpm/spawn_client.hpp"
#include "mpi/generated/communicator.hpp"
#include "mpi/generated/dynamic.hpp"
#include "rpc/rank_env.hpp"
#include "runtime/remote_jobs.hpp"
#include "util/settings.hpp"

#include <sys/socket.h>

namespace moor::mpi {
namespace {

static_assert(dpm::PortName::longest < MPI_MAX_PORT_NAME);

// A thread that accepts keeps its door, even if another closes the port.
using Doors = std::map<std::uint64_t, std::shared_ptr<dpm::PortListener>>;

Doors& open_doors()
{
    static auto* doors = new Doors(); // programs close ports in their exit handlers
    return *doors;
}

dpm::PortListener open_door()
{
    try {
        return dpm::PortListener(rpc::own_network_options().policy(os::own_environment()));
    } catch (const Error& error) {
        reject(MPI_ERR_PORT, "{}", error.what());
    }
}

// The text is not shown, since a name that is only cut short still holds a secret.
dpm::PortName read_port_name(std::string_view text)
{
    std::optional<dpm::PortName> name = dpm::PortName::parse(text);
    if (!name) {
        reject(MPI_ERR_PORT,
               "port_name, of {} characters, is not one that Moor's MPI_Open_port has made\n"
               "  try: pass on the whole name, which starts with \"moor/\" and has no spaces",
               text.size());
    }
    return std::move(*name);
}

Doors::iterator find_door(std::string_view port_name)
{
    const auto found = open_doors().find(read_port_name(port_name).id);
    if (found == open_doors().end()) {
        reject(MPI_ERR_PORT, "port_name is not open in this process");
    }
    return found;
}

// In seconds. Zero means no limit.
std::int64_t default_connect_timeout()
{
    if (std::getenv(settings::connect_timeout.name) == nullptr) {
        for (const char* name :
             {"MPIR_CVAR_CH4_COMM_CONNECT_TIMEOUT", "MPIR_CVAR_CH3_COMM_CONNECT_TIMEOUT"}) {
            if (const char* value = std::getenv(name)) {
                return std::clamp<std::int64_t>(parse_integer(value).value_or(0), 0, INT32_MAX);
            }
        }
    }
    return settings::integer(settings::connect_timeout);
}

std::int64_t timeout_in(const Deferred<Info>& info, std::int64_t fallback)
{
    const std::string text = hint(optional_object<Info>(info.handle()), "timeout");
    const std::int64_t timeout = text.empty() ? fallback : parse_integer(text).value_or(-1);
    if (timeout < 0 || timeout > INT32_MAX) {
        reject(MPI_ERR_INFO_VALUE, "timeout is \"{}\", which is not a whole number of seconds", text);
    }
    return timeout;
}

// False if the time has run out. A job that waits for another is not reported as hung.
bool wait_at_most(std::int64_t timeout, const std::function<bool()>& is_done)
{
    const Instant deadline = timeout != 0 ? Clock::now() + std::chrono::seconds(timeout) : Instant::max();
    bool has_succeeded = false;
    current_engine().wait_until([&] {
        const Instant now = Clock::now();
        current_runtime().wait_reporter().observe(current_engine(),
                                                  {.mode = engine::WaitState::Mode::polling}, now);
        has_succeeded = is_done();
        return has_succeeded || now >= deadline;
    });
    return has_succeeded;
}

rpc::Connection accept_at(dpm::PortListener& door, std::int64_t timeout)
{
    std::optional<rpc::Connection> caller;
    if (!wait_at_most(timeout, [&] { return (caller = door.admit()).has_value(); })) {
        fail("nobody has connected to the port within {} s", timeout);
    }
    return std::move(*caller);
}

rpc::Connection connect_to(dpm::PortName name, std::int64_t timeout)
{
    dpm::PortConnector knock(std::move(name));
    std::optional<rpc::Connection> owner;
    if (!wait_at_most(timeout, [&] { return (owner = knock.advance()).has_value(); })) {
        fail("the port is open, but its job has not accepted within {} s\n"
             "  try: a longer MOOR_CONNECT_TIMEOUT, or the info key timeout",
             timeout);
    }
    return std::move(*owner);
}

// `meet` runs at the root alone.
Ref<Communicator> join_through(Communicator& comm, Rank root, const std::function<rpc::Connection()>& meet)
{
    check_root(comm, root);
    std::optional<rpc::Connection> line;
    const LeaderExchange bridge = [&](const Encoded& bytes, bool is_last) {
        if (!line) {
            line = meet();
        }
        line->send(rpc::SpawnMessage{0, rpc::spawn::Payload{bytes, is_last}});
        auto post = await_frame(*line, "the job at the other end of the port").as<rpc::SpawnMessage>();
        auto* letter = std::get_if<rpc::spawn::Payload>(&post.body);
        if (letter == nullptr) {
            fail("the job at the other end of the port is of another release of Moor");
        }
        return std::move(letter->bytes);
    };
    Ref<Communicator> joined = comm.derive(connect_groups(comm.core, root, bridge, MPI_ERR_PORT));
    if (line) {
        const std::string other_end = "the connected job of " + current_runtime().describe(joined->peer(0));
        joined->job_watches.push_back(std::make_shared<runtime::JobWatch>(std::move(*line), other_end));
        current_runtime().remote_jobs().hold(joined->job_watches.back());
    }
    return joined;
}

// Moves exactly that many bytes, so that the program can go on using its socket.
template <class Move>
void use_socket(std::span<char> bytes, Move move)
{
    current_engine().wait_until([&] {
        const ssize_t moved = move(bytes);
        if (moved == 0) {
            reject(MPI_ERR_PORT, "the other end has closed fd");
        }
        if (moved < 0 && errno != EAGAIN && errno != EINTR) {
            reject(MPI_ERR_ARG, "fd is not a connected socket: {}", std::strerror(errno));
        }
        bytes = bytes.subspan(std::max<ssize_t>(moved, 0));
        return bytes.empty();
    });
}

// They may belong to requests that the program has freed. A receive that is under way has no envelope.
bool has_pending_transfers(const Communicator& comm)
{
    return std::ranges::any_of(current_engine().pending_transfers(), [&](const engine::Transfer* transfer) {
        return transfer->stage == engine::Transfer::Stage::receiving
                   ? comm.core.remote_group()->rank_of(transfer->peer->id).has_value()
                   : transfer->envelope.context == comm.context();
    });
}

} // namespace

void call::open_port(Info*, char* port_name)
{
    const auto door = std::make_shared<dpm::PortListener>(open_door());
    open_doors()[door->name().id] = door;
    copy_text(door->name().text(), port_name, MPI_MAX_PORT_NAME);
}

void call::close_port(std::string_view port_name)
{
    open_doors().erase(find_door(port_name));
}

void call::comm_accept(const char* port_name, Deferred<Info> info, int root, Communicator& comm,
                       Ref<Communicator>& newcomm)
{
    newcomm = join_through(comm, root, [&] {
        const std::shared_ptr<dpm::PortListener> door =
            find_door(non_null(named("port_name", port_name)))->second;
        return accept_at(*door, timeout_in(info, 0));
    });
}

void call::comm_connect(const char* port_name, Deferred<Info> info, int root, Communicator& comm,
                        Ref<Communicator>& newcomm)
{
    newcomm = join_through(comm, root, [&] {
        return connect_to(read_port_name(non_null(named("port_name", port_name))),
                          timeout_in(info, default_connect_timeout()));
    });
}

// Both ends open a port and swap their names. The lower one is used.
void call::comm_join(int fd, Ref<Communicator>& intercomm)
{
    Ref<Communicator> self(find<Communicator>(MPI_COMM_SELF));
    if (!self) { // the program has only sessions
        self = make_ref<Communicator>(make_core(current_engine().new_context(), current_runtime().self()),
                                      Errhandler::initial(), nullptr);
    }
    intercomm = join_through(*self, 0, [&] {
        dpm::PortListener door = open_door();
        char text[MPI_MAX_PORT_NAME] = {};
        copy_text(door.name().text(), text, sizeof text);
        use_socket(text, [fd](std::span<char> rest) {
            return ::send(fd, rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
        });
        use_socket(text,
                   [fd](std::span<char> rest) { return ::recv(fd, rest.data(), rest.size(), MSG_DONTWAIT); });
        dpm::PortName theirs = read_port_name({text, strnlen(text, sizeof text)});
        const std::int64_t timeout = default_connect_timeout();
        return door.name().id < theirs.id ? accept_at(door, timeout) : connect_to(std::move(theirs), timeout);
    });
}

// Once all have come, each has received all that it is going to.
void call::comm_disconnect(Communicator& comm)
{
    comm_free(comm);
    current_engine().wait_until([&] { return !has_pending_transfers(comm); });
    perform_now(comm.core, coll::barrier);
    current_engine().channel().send_acks(); // or their MPI_Session_finalize would wait for this rank
    current_engine().progress();
    if (current_runtime().has_remote_jobs()) {
        runtime::RemoteJobs& kin = current_runtime().remote_jobs();
        kin.part_with(*comm.core.remote_group());
        for (const auto& lifeline : comm.job_watches) {
            kin.release(lifeline);
        }
    }
}

} // namespace moor::mpi
