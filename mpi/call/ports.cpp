// Joining groups through a port or a socket, and parting them again.
#include "base/settings.hpp"
#include "boot/door.hpp"
#include "boot/own_job.hpp"
#include "engine/kin.hpp"
#include "mpi/call/errand.hpp"
#include "mpi/generated/communicator.hpp"
#include "mpi/generated/dynamic.hpp"

#include <sys/socket.h>

namespace moor::mpi {
namespace {

static_assert(boot::PortName::longest < MPI_MAX_PORT_NAME);

// A thread that accepts keeps its door, even if another closes the port.
using Doors = std::map<std::uint64_t, std::shared_ptr<boot::Door>>;

Doors& open_doors()
{
    static auto* doors = new Doors(); // programs close ports in their exit handlers
    return *doors;
}

boot::Door open_door()
{
    try {
        return boot::Door(boot::own_wishes().policy(boot::own_environment()));
    } catch (const Error& error) {
        reject(MPI_ERR_PORT, "{}", error.what());
    }
}

// The text is not shown, since a name that is only cut short still holds a secret.
boot::PortName read_port_name(std::string_view text)
{
    std::optional<boot::PortName> name = boot::PortName::parse(text);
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
        current_runtime().witness().observe(current_engine(), {.manner = engine::Focus::Manner::polling},
                                            now);
        has_succeeded = is_done();
        return has_succeeded || now >= deadline;
    });
    return has_succeeded;
}

boot::Connection accept_at(boot::Door& door, std::int64_t timeout)
{
    std::optional<boot::Connection> caller;
    if (!wait_at_most(timeout, [&] { return (caller = door.admit()).has_value(); })) {
        fail("nobody has connected to the port within {} s", timeout);
    }
    return std::move(*caller);
}

boot::Connection connect_to(boot::PortName name, std::int64_t timeout)
{
    boot::Knock knock(std::move(name));
    std::optional<boot::Connection> owner;
    if (!wait_at_most(timeout, [&] { return (owner = knock.advance()).has_value(); })) {
        fail("the port is open, but its job has not accepted within {} s\n"
             "  try: a longer MOOR_CONNECT_TIMEOUT, or the info key timeout",
             timeout);
    }
    return std::move(*owner);
}

// `meet` runs at the root alone.
Ref<Communicator> join_through(Communicator& comm, Rank root, const std::function<boot::Connection()>& meet)
{
    check_root(comm, root);
    std::optional<boot::Connection> line;
    const Bridge bridge = [&](const plan::Encoded& bytes, bool is_last) {
        if (!line) {
            line = meet();
        }
        line->send(boot::Post{0, boot::post::Letter{bytes, is_last}});
        auto post = await_frame(*line, "the job at the other end of the port").as<boot::Post>();
        auto* letter = std::get_if<boot::post::Letter>(&post.body);
        if (letter == nullptr) {
            fail("the job at the other end of the port is of another release of Moor");
        }
        return std::move(letter->bytes);
    };
    Ref<Communicator> joined = comm.derive(introduce(comm.team, root, bridge, MPI_ERR_PORT));
    if (line) {
        const std::string other_end = "the connected job of " + current_runtime().describe(joined->peer(0));
        joined->lifelines.push_back(std::make_shared<engine::Lifeline>(std::move(*line), other_end));
        current_runtime().kin().hold(joined->lifelines.back());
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
                   ? comm.team.remote()->rank_of(transfer->peer->id).has_value()
                   : transfer->envelope.context == comm.context();
    });
}

} // namespace

void call::open_port(Info*, char* port_name)
{
    const auto door = std::make_shared<boot::Door>(open_door());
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
        const std::shared_ptr<boot::Door> door = find_door(non_null(named("port_name", port_name)))->second;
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
        self = make_ref<Communicator>(make_team(current_engine().new_context(), current_runtime().self()),
                                      Errhandler::initial(), nullptr);
    }
    intercomm = join_through(*self, 0, [&] {
        boot::Door door = open_door();
        char text[MPI_MAX_PORT_NAME] = {};
        copy_text(door.name().text(), text, sizeof text);
        use_socket(text, [fd](std::span<char> rest) {
            return ::send(fd, rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
        });
        use_socket(text,
                   [fd](std::span<char> rest) { return ::recv(fd, rest.data(), rest.size(), MSG_DONTWAIT); });
        boot::PortName theirs = read_port_name({text, strnlen(text, sizeof text)});
        const std::int64_t timeout = default_connect_timeout();
        return door.name().id < theirs.id ? accept_at(door, timeout) : connect_to(std::move(theirs), timeout);
    });
}

// Once all have come, each has received all that it is going to.
void call::comm_disconnect(Communicator& comm)
{
    comm_free(comm);
    current_engine().wait_until([&] { return !has_pending_transfers(comm); });
    perform_now(comm.team, coll::barrier);
    current_engine().channel().send_receipts(); // or their MPI_Session_finalize would wait for this rank
    current_engine().progress();
    if (current_runtime().has_kin()) {
        engine::Kin& kin = current_runtime().kin();
        kin.part_with(*comm.team.remote());
        for (const auto& lifeline : comm.lifelines) {
            kin.release(lifeline);
        }
    }
}

} // namespace moor::mpi
