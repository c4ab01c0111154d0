// The messages between mpiexec and its proxies. A proxy stands in for mpiexec on one host.
//
// Output and Input are flow-controlled: the receiver returns a Kind::credit for each one when it has room for
// another.
#pragma once

#include "rpc/messages.hpp"

namespace moor::mpiexec {

// Sent on a proxy's standard input, which keeps the secret off every command line.
struct ProxyConfig {
    rpc::HubContact contact; // mpiexec's listener for proxies
    std::string host;        // empty under srun, where each proxy reads its node's name from Slurm
    std::uint32_t hosts = 1; // a proxy's connection timeout grows with this number

    void fields(auto& visit) { visit.all(contact, host, hosts); }
};

// What a proxy is to start. mpiexec sends it once all proxies have connected.
struct JobSpec {
    static constexpr rpc::Kind kind = rpc::Kind::job_spec;
    rpc::AgentConfig agent_config; // with the environment that mpiexec exports
    os::Environment settings;      // the variables that the user set by name, as with -genv
    std::string folder;

    void fields(auto& visit) { visit.all(agent_config, settings, folder); }
};

// Labels the output of Moor's own processes.
constexpr Rank no_rank = -1;

struct Output {
    static constexpr rpc::Kind kind = rpc::Kind::output;
    std::uint32_t pipe_id = 0; // unique within one host
    rpc::OutputStream stream;
    std::string text; // empty at the end

    void fields(auto& visit) { visit.all(pipe_id, stream, text); }
};

// Standard input for rank 0.
struct Input {
    static constexpr rpc::Kind kind = rpc::Kind::input;
    std::string text; // empty at the end

    void fields(auto& visit) { visit.all(text); }
};

// A signal from mpiexec's terminal. It goes to the whole process group, so the tasks' children get it too.
struct TerminalSignal {
    static constexpr rpc::Kind kind = rpc::Kind::terminal_signal;
    int signal = 0;

    void fields(auto& visit) { visit.all(signal); }
};

// No process of the job is left on the host. mpiexec then closes the connection.
struct ProxyExit {
    static constexpr rpc::Kind kind = rpc::Kind::proxy_exit;
    std::string error; // empty on success

    void fields(auto& visit) { visit.all(error); }
};

} // namespace moor::mpiexec
