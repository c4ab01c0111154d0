// MPI ports, and the calls that connect and disconnect jobs. The protocols are in src/dpm.
#include "mpi/call/dpm/connect.hpp"

#include "dpm/connect.hpp"
#include "dpm/disconnect.hpp"
#include "mpi/call/dpm/arguments.hpp"
#include "mpi/call/dpm/errors.hpp"
#include "mpi/generated/communicator.hpp"
#include "mpi/generated/dynamic.hpp"

#include <map>

namespace moor::mpi {
namespace {

static_assert(dpm::PortName::longest < MPI_MAX_PORT_NAME);

// By id. A thread that is accepting keeps its port alive, even if another thread closes it.
using OpenPorts = std::map<std::uint64_t, std::shared_ptr<dpm::PortListener>>;

OpenPorts& open_ports()
{
    static auto* ports = new OpenPorts(); // never freed, because programs close ports in their exit handlers
    return *ports;
}

template <class Action>
auto with_port_errors(Action action)
{
    try {
        return action();
    } catch (const Error& error) {
        throw Failure(MPI_ERR_PORT, error.what());
    }
}

dpm::PortName read_port_name(std::string_view text)
{
    return with_port_errors([&] { return dpm::PortName::parse_or_fail(text); });
}

OpenPorts::iterator find_port(std::string_view port_name)
{
    const auto found = open_ports().find(read_port_name(port_name).id);
    if (found == open_ports().end()) {
        reject(MPI_ERR_PORT, "port_name is not open in this process");
    }
    return found;
}

std::chrono::seconds timeout_in(const Deferred<Info>& info, std::chrono::seconds fallback)
{
    const std::string text = hint(optional_object<Info>(info.handle()), "timeout");
    const std::int64_t timeout = text.empty() ? fallback.count() : parse_integer(text).value_or(-1);
    if (timeout < 0 || timeout > INT32_MAX) {
        reject(MPI_ERR_INFO_VALUE, "timeout is \"{}\", which is not a whole number of seconds", text);
    }
    return std::chrono::seconds(timeout);
}

// `open_connection` runs only at the root, so it checks the arguments that count only there.
Ref<Communicator> connect_roots(Communicator& comm, Rank root,
                                const std::function<rpc::Connection()>& open_connection)
{
    check_root(comm, root);
    dpm::ConnectedGroups connected = run_dpm(MPI_ERR_PORT, [&] {
        return dpm::connect_over(current_runtime(), comm.core, root, at_leader(open_connection));
    });
    Ref<Communicator> intercomm = comm.derive(std::move(connected.intercomm));
    if (connected.watch) {
        intercomm->job_watches.push_back(std::move(connected.watch));
    }
    return intercomm;
}

} // namespace

comm::Comm connect_groups(comm::Comm& local, Rank leader, const dpm::LeaderExchange& exchange,
                          int error_class)
{
    return run_dpm(error_class, [&] {
        return dpm::connect_groups(current_runtime(), local, leader, at_leader(exchange));
    });
}

void call::open_port(Info*, char* port_name)
{
    const auto port = std::make_shared<dpm::PortListener>(with_port_errors(dpm::open_port));
    open_ports()[port->name().id] = port;
    copy_text(port->name().text(), port_name, MPI_MAX_PORT_NAME);
}

void call::close_port(std::string_view port_name)
{
    open_ports().erase(find_port(port_name));
}

void call::comm_accept(const char* port_name, Deferred<Info> info, int root, Communicator& comm,
                       Ref<Communicator>& newcomm)
{
    newcomm = connect_roots(comm, root, [&] {
        const std::shared_ptr<dpm::PortListener> port =
            find_port(non_null(named("port_name", port_name)))->second;
        return dpm::accept_at_port(current_runtime(), *port, timeout_in(info, {}));
    });
}

void call::comm_connect(const char* port_name, Deferred<Info> info, int root, Communicator& comm,
                        Ref<Communicator>& newcomm)
{
    newcomm = connect_roots(comm, root, [&] {
        return dpm::connect_to_port(current_runtime(),
                                    read_port_name(non_null(named("port_name", port_name))),
                                    timeout_in(info, dpm::default_connect_timeout()));
    });
}

void call::comm_join(int fd, Ref<Communicator>& intercomm)
{
    Ref<Communicator> self(find<Communicator>(MPI_COMM_SELF));
    if (!self) { // the program has only sessions
        self = make_ref<Communicator>(make_core(current_engine().new_context(), current_runtime().self()),
                                      Errhandler::initial(), nullptr);
    }
    intercomm = connect_roots(*self, 0, [&] {
        try {
            return dpm::join_by_socket(current_runtime(), fd);
        } catch (const dpm::BadSocketError& error) {
            throw Failure(MPI_ERR_ARG, error.what());
        }
    });
}

void call::comm_disconnect(Communicator& comm)
{
    comm_free(comm);
    run_dpm(MPI_ERR_OTHER, [&] { dpm::disconnect(current_runtime(), comm.core, comm.job_watches); });
}

} // namespace moor::mpi
