#include "rpc/daemons.hpp"

#include "os/mapping.hpp"
#include "os/port_lock.hpp"
#include "os/socket.hpp"
#include "src/rpc/installation.hpp"
#include "util/error.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <climits>
#include <cstdlib>

namespace moor::rpc {
namespace {

// Profilers and the like are meant for the ranks.
os::Environment without_preloads(os::Environment environment)
{
    os::unset_variable(environment, "LD_PRELOAD");
    return environment;
}

// As text, which names the protocol: the agent may be newer than a plugin that Slurm has long had loaded.
os::Descriptor brief_file(const Encoded& brief)
{
    const std::string text = to_versioned_hex(brief);
    return create_sealed_memfd(std::as_bytes(std::span(text)));
}

HubProcess open_hub(CallerLocation origin, const char* role, int errors,
                    const std::optional<PortRange>& ports, pid_t srun)
{
    HubContact invitation = HubContact::create();
    const os::Descriptor local = os::listen_abstract(invitation.hub_socket());
    os::Descriptor remote;
    if (ports) {
        remote = listen_in_port_range(*ports);
        invitation.port = os::port_of(remote);
    }
    auto [ours, theirs] = os::socket_pair();
    const os::Descriptor brief = brief_file(encode(HubConfig{invitation, srun}));
    os::start_detached({{agent_program(origin), role},
                        without_preloads(os::own_environment()),
                        {-1, -1, errors, brief.get(), local.get(), theirs.get(), remote.get()}});
    return {invitation, std::move(ours)};
}

// `streams` are the three standard ones, and inherited::streams.
pid_t open_agent(CallerLocation origin, const AgentConfig& brief, const std::array<int, 4>& streams)
{
    const os::Descriptor listener = os::listen_abstract(brief.socket);
    const os::Descriptor file = brief_file(encode(brief));
    return os::start_child({{agent_program(origin), "agent"},
                            without_preloads(brief.environment),
                            {streams[0], streams[1], streams[2], file.get(), listener.get(), streams[3]}});
}

} // namespace

std::string agent_program(CallerLocation origin)
{
    const char* own_file = "/proc/self/exe";
    Dl_info loaded = {};
    const bool is_program = origin == CallerLocation::command || origin == CallerLocation::agent;
    if (!is_program && dladdr(reinterpret_cast<void*>(&agent_program), &loaded) != 0) {
        own_file = loaded.dli_fname;
    }
    char resolved[PATH_MAX];
    if (realpath(own_file, resolved) == nullptr) {
        fail_system("cannot tell where Moor is installed: {}", own_file);
    }
    if (origin == CallerLocation::agent) {
        return resolved;
    }
    const std::string_view path = resolved;
    const char* way = origin == CallerLocation::command   ? from_commands_to_agent
                      : origin == CallerLocation::library ? from_libraries_to_agent
                                                          : from_plugins_to_agent;
    return fmt::format("{}/{}", path.substr(0, path.rfind('/')), way);
}

os::Descriptor create_sealed_memfd(std::span<const std::byte> contents)
{
    os::Descriptor file(memfd_create("moor", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (!file || write(file.get(), contents.data(), contents.size()) != std::ssize(contents) ||
        fcntl(file.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
        fail_system("cannot keep {} bytes in shared memory (see ulimit -n and -f)", contents.size());
    }
    return file;
}

os::Descriptor listen_in_port_range(const PortRange& range, std::string_view owner)
{
    os::Descriptor listener;
    if (range.first == 0) {
        listener = os::listen_on_port(0);
    } else {
        os::PortLocks({range}).lock_next([&](std::uint16_t port) {
            listener = os::listen_on_port(port);
            return static_cast<bool>(listener);
        });
    }
    if (!listener) {
        fail("{} on {} needs one port, and none of {} is free\n  try: a wider range", owner,
             os::own_host_name(), range.text());
    }
    return listener;
}

HubProcess start_hub(CallerLocation origin, const std::optional<PortRange>& ports, pid_t srun)
{
    return open_hub(origin, "hub", STDERR_FILENO, ports, srun);
}

HubProcess start_child_job_hub(const std::optional<PortRange>& ports, int errors)
{
    return open_hub(CallerLocation::agent, "brood", errors, ports, 0);
}

pid_t start_agent_as_child(const AgentConfig& brief, int input, int errors, int streams)
{
    return open_agent(CallerLocation::command, brief, {input, errors, errors, streams});
}

pid_t start_child_job_agent(const AgentConfig& brief, int output, int errors, int streams)
{
    return open_agent(CallerLocation::agent, brief, {-1, output, errors, streams});
}

pid_t start_remote_spawn(const RemoteSpawnConfig& envoy, int output, int errors, int trouble)
{
    const std::string agent = agent_program(CallerLocation::agent);
    const os::Descriptor file = brief_file(encode(envoy));
    return os::start_child(
        {{fmt::format("{}/{}", agent.substr(0, agent.rfind('/')), from_agent_to_mpiexec), "--envoy"},
         without_preloads(envoy.agent_config.environment),
         {-1, output, errors, file.get(), trouble}});
}

Encoded read_inherited_config()
{
    for (int descriptor = inherited::config; descriptor <= inherited::port_socket; descriptor++) {
        fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    }
    const os::Mapping brief = os::Mapping::read_only(os::Descriptor(inherited::config));
    return from_versioned_hex(
        {reinterpret_cast<const char*>(brief.data()), static_cast<std::size_t>(brief.size())});
}

os::Descriptor connect_or_start_agent(CallerLocation origin, const AgentConfig& brief, int exit_reports)
{
    const std::string& socket = brief.socket;
    // Another process may hold the name without listening yet.
    constexpr int tries = 10'000;
    for (int count = 0; count < tries; count++) {
        if (const os::Descriptor listener = os::try_lock_name(socket)) {
            os::start_listening(listener);
            const os::Descriptor file = brief_file(encode(brief));
            os::Descriptor connection = os::connect_abstract(socket);
            os::start_detached({{agent_program(origin), "agent"},
                                without_preloads(brief.environment),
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
