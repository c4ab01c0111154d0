// MPI_Comm_accept, MPI_Comm_connect and MPI_Comm_join: the two roots get a connection through an MPI port,
// and wire up their groups over it.
#pragma once

#include "comm/comm.hpp"
#include "dpm/port.hpp"
#include "runtime/job_watch.hpp"
#include "runtime/runtime.hpp"

#include <chrono>
#include <functional>
#include <memory>

namespace moor::dpm {

// In this file, a timeout of zero means no limit.
std::chrono::seconds default_connect_timeout();

// Opens an MPI port, as the user's and the site's network settings allow.
PortListener open_port();

// Three ways for a root to get its connection. They make progress while they wait, and throw an Error when
// the time runs out.
rpc::Connection accept_at_port(runtime::Runtime& runtime, PortListener& port, std::chrono::seconds timeout);
rpc::Connection connect_to_port(runtime::Runtime& runtime, const PortName& name,
                                std::chrono::seconds timeout);
rpc::Connection join_by_socket(runtime::Runtime& runtime, int socket);

// The first step of join_by_socket. Exactly 256 bytes go each way, whatever the ABI of either program.
PortName exchange_port_names(engine::Engine& engine, int socket, const PortName& own);

struct ConnectedGroups {
    comm::Comm intercomm;
    std::shared_ptr<runtime::JobWatch> watch; // only at the root
};

// Collective over both groups. `open_connection` runs only at the root, as part of its LeaderExchange.
ConnectedGroups connect_over(runtime::Runtime& runtime, comm::Comm& local, Rank root,
                             const std::function<rpc::Connection()>& open_connection);

} // namespace moor::dpm
