#include "boot/launch.hpp"

#include "base/error.hpp"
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

} // namespace

Descriptor listen_within(const plan::PortRange& range)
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
        fail("the job's hub on {} needs one port, and none of {} is free\n  try: a wider range",
             own_host_name(), range.text());
    }
    return listener;
}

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

StartedHub start_hub(Origin origin, const std::optional<plan::PortRange>& ports, pid_t srun)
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
    start_detached({{agent_program(origin), "hub"},
                    without_preloads(own_environment()),
                    {-1, -1, STDERR_FILENO, brief.get(), local.get(), theirs.get(), remote.get()}});
    return {invitation, std::move(ours)};
}

pid_t start_agent_as_child(const AgentBrief& brief, int input, int errors, int streams)
{
    const Descriptor listener = listen_at_name(brief.socket);
    const Descriptor file = brief_file(plan::encode(brief));
    return start_child({{agent_program(Origin::command), "agent"},
                        without_preloads(brief.environment),
                        {input, errors, errors, file.get(), listener.get(), streams}});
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
