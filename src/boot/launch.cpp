#include "boot/launch.hpp"

#include "base/error.hpp"
#include "base/mapping.hpp"
#include "boot/ports.hpp"
#include "boot/socket.hpp"
#include "src/boot/installation.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <climits>
#include <cstdlib>

namespace moor::boot {
namespace {

// Profilers and the like are meant for the ranks.
Environment without_preloads(Environment environment)
{
    unset_variable(environment, "LD_PRELOAD");
    return environment;
}

// As text, which names the protocol: the agent may be newer than a plugin that Slurm has long had loaded.
Descriptor brief_file(const plan::Encoded& brief)
{
    const std::string text = to_text(brief);
    return sealed_file(std::as_bytes(std::span(text)));
}

StartedHub open_hub(Origin origin, const char* role, int errors, const std::optional<plan::PortRange>& ports,
                    pid_t srun)
{
    Invitation invitation = Invitation::create();
    const Descriptor local = listen_at_name(invitation.hub_socket());
    Descriptor remote;
    if (ports) {
        remote = listen_within(*ports);
        invitation.port = port_of(remote);
    }
    auto [ours, theirs] = connected_pair();
    const Descriptor brief = brief_file(plan::encode(HubBrief{invitation, srun}));
    start_detached({{agent_program(origin), role},
                    without_preloads(own_environment()),
                    {-1, -1, errors, brief.get(), local.get(), theirs.get(), remote.get()}});
    return {invitation, std::move(ours)};
}

// `streams` are the three standard ones, and inherited::streams.
pid_t open_agent(Origin origin, const AgentBrief& brief, const std::array<int, 4>& streams)
{
    const Descriptor listener = listen_at_name(brief.socket);
    const Descriptor file = brief_file(plan::encode(brief));
    return start_child({{agent_program(origin), "agent"},
                        without_preloads(brief.environment),
                        {streams[0], streams[1], streams[2], file.get(), listener.get(), streams[3]}});
}

} // namespace

std::string agent_program(Origin origin)
{
    const char* own_file = "/proc/self/exe";
    Dl_info loaded = {};
    const bool is_program = origin == Origin::command || origin == Origin::agent;
    if (!is_program && dladdr(reinterpret_cast<void*>(&agent_program), &loaded) != 0) {
        own_file = loaded.dli_fname;
    }
    char resolved[PATH_MAX];
    if (realpath(own_file, resolved) == nullptr) {
        fail_system("cannot tell where Moor is installed: {}", own_file);
    }
    if (origin == Origin::agent) {
        return resolved;
    }
    const std::string_view path = resolved;
    const char* way = origin == Origin::command   ? from_commands_to_agent
                      : origin == Origin::library ? from_libraries_to_agent
                                                  : from_plugins_to_agent;
    return fmt::format("{}/{}", path.substr(0, path.rfind('/')), way);
}

Descriptor sealed_file(std::span<const std::byte> contents)
{
    Descriptor file(memfd_create("moor", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (!file || write(file.get(), contents.data(), contents.size()) != std::ssize(contents) ||
        fcntl(file.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
        fail_system("cannot keep {} bytes in shared memory (see ulimit -n and -f)", contents.size());
    }
    return file;
}

Descriptor listen_within(const plan::PortRange& range, std::string_view owner)
{
    Descriptor listener;
    if (range.first == 0) {
        listener = listen_on_port(0);
    } else {
        PortClaims({range}).claim([&](std::uint16_t port) {
            listener = listen_on_port(port);
            return static_cast<bool>(listener);
        });
    }
    if (!listener) {
        fail("{} on {} needs one port, and none of {} is free\n  try: a wider range", owner, own_host_name(),
             range.text());
    }
    return listener;
}

StartedHub start_hub(Origin origin, const std::optional<plan::PortRange>& ports, pid_t srun)
{
    return open_hub(origin, "hub", STDERR_FILENO, ports, srun);
}

StartedHub start_brood_hub(const std::optional<plan::PortRange>& ports, int errors)
{
    return open_hub(Origin::agent, "brood", errors, ports, 0);
}

pid_t start_agent_as_child(const AgentBrief& brief, int input, int errors, int streams)
{
    return open_agent(Origin::command, brief, {input, errors, errors, streams});
}

pid_t start_brood_agent(const AgentBrief& brief, int output, int errors, int streams)
{
    return open_agent(Origin::agent, brief, {-1, output, errors, streams});
}

pid_t start_envoy(const EnvoyBrief& envoy, int output, int errors, int trouble)
{
    const std::string agent = agent_program(Origin::agent);
    const Descriptor file = brief_file(plan::encode(envoy));
    return start_child(
        {{fmt::format("{}/{}", agent.substr(0, agent.rfind('/')), from_agent_to_mpiexec), "--envoy"},
         without_preloads(envoy.brief.environment),
         {-1, output, errors, file.get(), trouble}});
}

plan::Encoded take_brief()
{
    for (int descriptor = inherited::brief; descriptor <= inherited::port_socket; descriptor++) {
        fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    }
    const Mapping brief = Mapping::read_only(Descriptor(inherited::brief));
    return from_text({reinterpret_cast<const char*>(brief.data()), static_cast<std::size_t>(brief.size())});
}

Descriptor meet_agent(Origin origin, const AgentBrief& brief, int exit_reports)
{
    const std::string& socket = brief.socket;
    // Another process may hold the name without listening yet.
    constexpr int tries = 10'000;
    for (int count = 0; count < tries; count++) {
        if (const Descriptor listener = claim_name(socket)) {
            start_listening(listener);
            const Descriptor file = brief_file(plan::encode(brief));
            Descriptor connection = connect_to_name(socket);
            start_detached({{agent_program(origin), "agent"},
                            without_preloads(brief.environment),
                            {-1, -1, -1, file.get(), listener.get(), exit_reports}});
            return connection;
        }
        if (Descriptor connection = connect_to_name(socket)) {
            return connection;
        }
        usleep(1000);
    }
    fail("nobody answers at the socket @{}", socket);
}

} // namespace moor::boot
