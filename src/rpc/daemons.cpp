#include "rpc/daemons.hpp"

#include "os/host.hpp"
#include "os/mapping.hpp"
#include "os/port_lock.hpp"
#include "os/socket.hpp"
#include "os/tcp_socket.hpp"
#include "os/unix_socket.hpp"
#include "src/rpc/installation.hpp"
#include "util/error.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>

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

constexpr const char* remote_spawn_role = "remote-spawn";

DaemonStarter detached(CallerLocation location)
{
    return [location](const Daemon& daemon) { os::start_detached(program_of(daemon, location)); };
}

HubProcess start_hub_process(const DaemonStarter& start, const char* role, const os::Environment& environment,
                             int errors, const std::optional<HubListener>& listener, HubConfig config)
{
    HubContact& contact = config.hub_contact = HubContact::create();
    const os::Descriptor local = os::listen_abstract(contact.hub_socket());
    os::Descriptor remote;
    if (listener) {
        const IpAddress address = listener->at_host_name ? os::address_of_host_name() : IpAddress();
        remote = os::listen_in_port_range(listener->ports, "the job's hub", address);
        contact.port = os::port_of(remote);
        if (address) {
            contact.addresses = {address};
        } else if (config.srun == 0) {
            contact.addresses = os::own_addresses();
        }
    }
    auto [ours, theirs] = os::socket_pair();
    const os::Descriptor file = config_file(encode(config));
    start({role,
           without_preloads(environment),
           {-1, -1, errors, file.get(), local.get(), theirs.get(), remote.get()}});
    return {contact, std::move(ours)};
}

// `streams` are the three standard ones, and inherited::streams or inherited::exit_reports.
void start_agent_process(const DaemonStarter& start, const AgentConfig& config,
                         const os::Descriptor& listener, const std::array<int, 4>& streams)
{
    const os::Descriptor file = config_file(encode(config));
    start({"agent",
           without_preloads(config.environment),
           {streams[0], streams[1], streams[2], file.get(), listener.get(), streams[3]}});
}

} // namespace

std::string agent_program(CallerLocation location)
{
    const char* own_file = "/proc/self/exe";
    if (location == CallerLocation::library || location == CallerLocation::plugin) {
        Dl_info loaded = {};
        void* object = nullptr;
        dladdr1(reinterpret_cast<void*>(&agent_program), &loaded, &object, RTLD_DL_LINKMAP);
        if (const char* name = static_cast<link_map*>(object)->l_name; *name != '\0') {
            own_file = name;
        } else {
            location = CallerLocation::command; // moorctl has a rank's code in it
        }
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

os::HelperProgram program_of(const Daemon& daemon, CallerLocation location)
{
    const std::string agent = agent_program(location);
    std::vector<std::string> command = {agent, daemon.role};
    if (daemon.role == remote_spawn_role) {
        command = {fmt::format("{}/{}", agent.substr(0, agent.rfind('/')), from_agent_to_mpiexec),
                   "--remote-spawn"};
    }
    return {command, daemon.environment, daemon.descriptors};
}

HubProcess start_hub(CallerLocation location, const std::optional<HubListener>& listener, HubConfig config,
                     int errors)
{
    return start_hub_process(detached(location), "hub", os::own_environment(), errors, listener,
                             std::move(config));
}

HubProcess start_child_job_hub(const DaemonStarter& start, const os::Environment& environment,
                               const std::optional<HubListener>& listener, int errors)
{
    return start_hub_process(start, "child-hub", environment, errors, listener, {});
}

pid_t start_agent_as_child(const AgentConfig& config, int input, int errors, int streams)
{
    pid_t agent = 0;
    start_agent_process(
        [&](const Daemon& daemon) { agent = os::start_child(program_of(daemon, CallerLocation::command)); },
        config, os::listen_abstract(config.socket), {input, errors, errors, streams});
    return agent;
}

void start_child_job_agent(const DaemonStarter& start, const AgentConfig& config, int output, int errors,
                           int streams)
{
    start_agent_process(start, config, os::listen_abstract(config.socket), {-1, output, errors, streams});
}

void start_remote_spawn(const DaemonStarter& start, const RemoteSpawnConfig& spawn, int output, int errors,
                        int error_file)
{
    const os::Descriptor file = config_file(encode(spawn));
    start({remote_spawn_role,
           without_preloads(spawn.agent_config.environment),
           {-1, output, errors, file.get(), error_file}});
}

void start_fork_server(CallerLocation location, const os::Descriptor& socket)
{
    detached(location)({"fork-server", without_preloads(os::own_environment()), {-1, -1, -1, socket.get()}});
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
            os::Descriptor connection = os::connect_abstract(socket);
            start_agent_process(detached(location), config, listener, {-1, -1, -1, exit_reports});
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
