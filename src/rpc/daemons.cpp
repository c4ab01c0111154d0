#include "rpc/daemons.hpp"

#include "os/mapping.hpp"
#include "os/port_lock.hpp"
#include "os/socket.hpp"
#include "os/tcp_socket.hpp"
#include "os/unix_socket.hpp"
#include "src/rpc/installation.hpp"
#include "util/error.hpp"

#include <dlfcn.h>
#include <fcntl.h>

#include <climits>
#include <cstdlib>

namespace moor::rpc {
namespace {

// Preloaded libraries, such as profilers, are meant for the ranks.
os::Environment without_preloads(os::Environment environment)
{
    os::unset_variable(environment, "LD_PRELOAD");
    return environment;
}

// The text form carries the protocol version. The agent may be newer than a plugin that Slurm loaded long
// ago.
os::Descriptor config_file(const Encoded& config)
{
    const std::string text = to_versioned_hex(config);
    return os::create_sealed_memfd(std::as_bytes(std::span(text)));
}

HubProcess start_hub_process(CallerLocation location, const char* role, int errors,
                             const std::optional<PortRange>& ports, pid_t srun)
{
    HubContact contact = HubContact::create();
    const os::Descriptor local = os::listen_abstract(contact.hub_socket());
    os::Descriptor remote;
    if (ports) {
        remote = os::listen_in_port_range(*ports);
        contact.port = os::port_of(remote);
    }
    auto [ours, theirs] = os::socket_pair();
    const os::Descriptor config = config_file(encode(HubConfig{contact, srun}));
    os::start_detached({{agent_program(location), role},
                        without_preloads(os::own_environment()),
                        {-1, -1, errors, config.get(), local.get(), theirs.get(), remote.get()}});
    return {contact, std::move(ours)};
}

// `streams` are the three standard ones, and inherited::streams.
pid_t start_agent_process(CallerLocation location, const AgentConfig& config,
                          const std::array<int, 4>& streams)
{
    const os::Descriptor listener = os::listen_abstract(config.socket);
    const os::Descriptor file = config_file(encode(config));
    return os::start_child({{agent_program(location), "agent"},
                            without_preloads(config.environment),
                            {streams[0], streams[1], streams[2], file.get(), listener.get(), streams[3]}});
}

} // namespace

std::string agent_program(CallerLocation location)
{
    const char* own_file = "/proc/self/exe";
    Dl_info loaded = {};
    const bool is_program = location == CallerLocation::command || location == CallerLocation::agent;
    if (!is_program && dladdr(reinterpret_cast<void*>(&agent_program), &loaded) != 0) {
        own_file = loaded.dli_fname;
    }
    char resolved[PATH_MAX];
    if (realpath(own_file, resolved) == nullptr) {
        fail_system("cannot tell where Moor is installed: {}", own_file);
    }
    if (location == CallerLocation::agent) {
        return resolved;
    }
    const std::string_view path = resolved;
    const char* relative_path = location == CallerLocation::command   ? from_commands_to_agent
                                : location == CallerLocation::library ? from_libraries_to_agent
                                                                      : from_plugins_to_agent;
    return fmt::format("{}/{}", path.substr(0, path.rfind('/')), relative_path);
}

HubProcess start_hub(CallerLocation location, const std::optional<PortRange>& ports, pid_t srun, int errors)
{
    return start_hub_process(location, "hub", errors, ports, srun);
}

HubProcess start_child_job_hub(const std::optional<PortRange>& ports, int errors)
{
    return start_hub_process(CallerLocation::agent, "child-hub", errors, ports, 0);
}

pid_t start_agent_as_child(const AgentConfig& config, int input, int errors, int streams)
{
    return start_agent_process(CallerLocation::command, config, {input, errors, errors, streams});
}

pid_t start_child_job_agent(const AgentConfig& config, int output, int errors, int streams)
{
    return start_agent_process(CallerLocation::agent, config, {-1, output, errors, streams});
}

pid_t start_remote_spawn(const RemoteSpawnConfig& spawn, int output, int errors, int error_file)
{
    const std::string agent = agent_program(CallerLocation::agent);
    const os::Descriptor file = config_file(encode(spawn));
    return os::start_child(
        {{fmt::format("{}/{}", agent.substr(0, agent.rfind('/')), from_agent_to_mpiexec), "--remote-spawn"},
         without_preloads(spawn.agent_config.environment),
         {-1, output, errors, file.get(), error_file}});
}

Encoded read_inherited_config()
{
    for (int descriptor = inherited::config; descriptor <= inherited::port_socket; descriptor++) {
        fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    }
    const os::Mapping config = os::Mapping::read_only(os::Descriptor(inherited::config));
    return from_versioned_hex(
        {reinterpret_cast<const char*>(config.data()), static_cast<std::size_t>(config.size())});
}

os::Descriptor connect_or_start_agent(CallerLocation location, const AgentConfig& config, int exit_reports)
{
    const std::string& socket = config.socket;
    // Another process may hold the name without listening yet.
    constexpr int tries = 10'000;
    for (int count = 0; count < tries; count++) {
        if (const os::Descriptor listener = os::try_lock_name(socket)) {
            os::start_listening(listener);
            const os::Descriptor file = config_file(encode(config));
            os::Descriptor connection = os::connect_abstract(socket);
            os::start_detached({{agent_program(location), "agent"},
                                without_preloads(config.environment),
                                {-1, -1, -1, file.get(), listener.get(), exit_reports}});
            return connection;
        }
        if (os::Descriptor connection = os::connect_abstract(socket)) {
            return connection;
        }
        usleep(1000);
    }
    fail("nobody answers at the socket @{}", socket);
}

} // namespace moor::rpc
