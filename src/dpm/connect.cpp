#include "dpm/connect.hpp"

#include "dpm/blocking.hpp"
#include "dpm/wireup.hpp"
#include "os/environment.hpp"
#include "rpc/rank_env.hpp"
#include "rpc/spawn_messages.hpp"
#include "runtime/remote_jobs.hpp"
#include "util/parse_values.hpp"
#include "util/settings.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cstring>

namespace moor::dpm {
namespace {

// Returns nothing if the time runs out. The wait counts as polling, so that a job that waits for another job
// is not reported as hung.
std::optional<rpc::Connection> await_connection(runtime::Runtime& runtime, std::chrono::seconds timeout,
                                                const std::function<std::optional<rpc::Connection>()>& poll)
{
    const Instant deadline = timeout.count() != 0 ? Clock::now() + timeout : Instant::max();
    std::optional<rpc::Connection> connection;
    runtime.engine().wait_until([&] {
        const Instant now = Clock::now();
        runtime.wait_reporter().observe(runtime.engine(), {.mode = engine::WaitState::Mode::polling}, now);
        connection = poll();
        return connection || now >= deadline;
    });
    return connection;
}

// Sends or receives exactly these bytes, so that the program can go on using its socket.
template <class SocketCall>
void transfer_all(engine::Engine& engine, std::span<char> bytes, SocketCall call)
{
    engine.wait_until([&] {
        const ssize_t moved = call(bytes);
        if (moved == 0) {
            fail("the other end has closed fd");
        }
        if (moved < 0 && errno != EAGAIN && errno != EINTR) {
            throw BadSocketError(fmt::format("fd is not a connected socket: {}", std::strerror(errno)));
        }
        bytes = bytes.subspan(std::max<ssize_t>(moved, 0));
        return bytes.empty();
    });
}

} // namespace

std::chrono::seconds default_connect_timeout()
{
    if (std::getenv(settings::connect_timeout.name) == nullptr) {
        for (const char* name :
             {"MPIR_CVAR_CH4_COMM_CONNECT_TIMEOUT", "MPIR_CVAR_CH3_COMM_CONNECT_TIMEOUT"}) {
            if (const char* value = std::getenv(name)) {
                return std::chrono::seconds(
                    std::clamp<std::int64_t>(parse_integer(value).value_or(0), 0, INT32_MAX));
            }
        }
    }
    return std::chrono::seconds(settings::integer(settings::connect_timeout));
}

PortListener open_port()
{
    return PortListener(rpc::own_network_options().policy(os::own_environment()));
}

rpc::Connection accept_at_port(runtime::Runtime& runtime, PortListener& port, std::chrono::seconds timeout)
{
    std::optional<rpc::Connection> client = await_connection(runtime, timeout, [&] { return port.poll(); });
    if (!client) {
        fail("nobody has connected to the port within {} s", timeout.count());
    }
    return std::move(*client);
}

rpc::Connection connect_to_port(runtime::Runtime& runtime, const PortName& name, std::chrono::seconds timeout)
{
    PortConnector connector(name);
    std::optional<rpc::Connection> server =
        await_connection(runtime, timeout, [&] { return connector.poll(); });
    if (!server) {
        fail("the port is open, but its job has not accepted within {} s\n"
             "  try: a longer MOOR_CONNECT_TIMEOUT, or the info key timeout",
             timeout.count());
    }
    return std::move(*server);
}

PortName exchange_port_names(engine::Engine& engine, int socket, const PortName& own)
{
    std::string text = own.text();
    text.resize(PortName::longest + 1);
    transfer_all(engine, text, [socket](std::span<char> rest) {
        return send(socket, rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    });
    transfer_all(engine, text, [socket](std::span<char> rest) {
        return recv(socket, rest.data(), rest.size(), MSG_DONTWAIT);
    });
    return PortName::parse_or_fail(text.substr(0, text.find('\0')));
}

// Both ends open an MPI port, and exchange the names over the socket. The port with the lower id is used.
rpc::Connection join_by_socket(runtime::Runtime& runtime, int socket)
{
    PortListener port = open_port();
    const PortName theirs = exchange_port_names(runtime.engine(), socket, port.name());
    const std::chrono::seconds timeout = default_connect_timeout();
    return port.name().id < theirs.id ? accept_at_port(runtime, port, timeout)
                                      : connect_to_port(runtime, theirs, timeout);
}

ConnectedGroups connect_over(runtime::Runtime& runtime, comm::Comm& local, Rank root,
                             const std::function<rpc::Connection()>& open_connection)
{
    std::optional<rpc::Connection> connection;
    const LeaderExchange exchange = [&](const Encoded& bytes, bool is_last) {
        if (!connection) {
            connection = open_connection();
        }
        connection->send(rpc::SpawnMessage{0, rpc::spawn::Payload{bytes, is_last}});
        auto reply = await_frame(runtime.engine(), *connection, "the job at the other end of the port")
                         .as<rpc::SpawnMessage>();
        auto* payload = std::get_if<rpc::spawn::Payload>(&reply.body);
        if (payload == nullptr) {
            fail("the job at the other end of the port is of another release of Moor");
        }
        return std::move(payload->bytes);
    };
    ConnectedGroups connected = {connect_groups(runtime, local, root, exchange), nullptr};
    if (connection) {
        connected.watch = std::make_shared<runtime::JobWatch>(
            std::move(*connection), "the connected job of " + runtime.describe(connected.intercomm.peer(0)));
        runtime.remote_jobs().hold_watch(connected.watch);
    }
    return connected;
}

} // namespace moor::dpm
