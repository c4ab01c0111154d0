// The messages between an agent and a fork server. See agent/fork_server.hpp.
#pragma once

#include "os/environment.hpp"
#include "rpc/connection.hpp"
#include "util/cpu_set.hpp"

namespace moor::rpc {

// The descriptor on which a fork server inherits the connection to its agent.
constexpr int fork_server_socket = 3;

// Follows one Kind::daemon_descriptor for each descriptor that is passed.
struct StartDaemon {
    static constexpr Kind kind = Kind::start_daemon;
    std::uint64_t id = 0;
    std::string role;
    os::Environment environment;
    std::vector<std::uint8_t> is_passed; // for each of the daemon's descriptors; if not, it is /dev/null
    CpuSet cpus;

    void fields(auto& visit) { visit.all(id, role, environment, is_passed, cpus); }
};

struct DaemonStarted {
    static constexpr Kind kind = Kind::daemon_started;
    std::uint64_t id = 0;

    void fields(auto& visit) { visit.all(id); }
};

struct DaemonEnded {
    static constexpr Kind kind = Kind::daemon_ended;
    std::uint64_t id = 0;
    int wait_status = 0;
    std::string error = {}; // set if it never ran, or was lost with its fork server

    void fields(auto& visit) { visit.all(id, wait_status, error); }
};

} // namespace moor::rpc
