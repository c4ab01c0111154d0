// What mpiexec and its wardens say to one another. A warden stands in for mpiexec on one host.
//
// Besides these, Kind::more answers each Output and each Input once there is room for another.
#pragma once

#include "rpc/messages.hpp"

namespace moor::mpiexec {

// A warden's standard input, which keeps the secret off every command line.
struct ProxyConfig {
    rpc::HubContact door;
    std::string host;        // empty under srun, which tells each task its node
    std::uint32_t hosts = 1; // the more there are, the longer each may have to wait at the door

    void fields(auto& visit) { visit.all(door, host, hosts); }
};

struct JobSpec {
    static constexpr rpc::Kind kind = rpc::Kind::job_spec;
    rpc::AgentConfig brief;   // with the environment that mpiexec passes on
    os::Environment settings; // that the user gave by name
    std::string folder;

    void fields(auto& visit) { visit.all(brief, settings, folder); }
};

// The rank of what Moor's own processes print.
constexpr Rank no_rank = -1;

struct Output {
    static constexpr rpc::Kind kind = rpc::Kind::output;
    std::uint32_t tap = 0; // numbers the streams of one host
    rpc::OutputStream stream;
    std::string text; // empty at the end

    void fields(auto& visit) { visit.all(tap, stream, text); }
};

// For rank 0.
struct Input {
    static constexpr rpc::Kind kind = rpc::Kind::input;
    std::string text; // empty at the end

    void fields(auto& visit) { visit.all(text); }
};

// A signal from the terminal, which is for the tasks' children too.
struct TerminalSignal {
    static constexpr rpc::Kind kind = rpc::Kind::terminal_signal;
    int signal = 0;

    void fields(auto& visit) { visit.all(signal); }
};

// Nothing of the job is left on the host. mpiexec hangs up in answer.
struct ProxyExit {
    static constexpr rpc::Kind kind = rpc::Kind::proxy_exit;
    std::string trouble;

    void fields(auto& visit) { visit.all(trouble); }
};

} // namespace moor::mpiexec
