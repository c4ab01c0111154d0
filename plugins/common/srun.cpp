#include "plugins/common/srun.hpp"

#include "rpc/daemons.hpp"
#include "util/clock.hpp"
#include "util/error.hpp"
#include "util/log.hpp"
#include "util/parse_values.hpp"
#include "util/settings.hpp"
#include "util/strings.hpp"

#include <dlfcn.h>
#include <slurm/slurm.h>
#include <sys/socket.h>

namespace moor::plugin {
namespace {

// A hub gives its port back once its agents have connected, which normally takes some milliseconds.
constexpr auto wait_for_ports = std::chrono::milliseconds(500);
constexpr useconds_t port_poll_microseconds = 5000;

// One for an mpi plugin, one for --pty, one for the hub, and the five of a small srun that starts meanwhile.
constexpr int spare_ports = 8;

std::optional<StepHub> own_step_hub()
{
    const char* text = std::getenv(StepHub::variable);
    try {
        auto step_hub = decode<StepHub>(rpc::from_versioned_hex(text != nullptr ? text : ""));
        return step_hub.srun == getpid() ? std::optional(step_hub) : std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
}

// This is srun's own copy. Slurm's public call would query the controller for every step.
const slurm_conf_t& configuration()
{
    static const slurm_conf_t none = {};
    const auto* found = static_cast<const slurm_conf_t*>(dlsym(RTLD_DEFAULT, "slurm_conf"));
    return found != nullptr ? *found : none;
}

// SPANK shows none of srun's own options, so this uses the call that serves cli_filter plugins.
bool has_srun_option(const char* name)
{
    const auto is_set =
        reinterpret_cast<bool (*)(void*, const char*)>(dlsym(RTLD_DEFAULT, "slurm_option_isset"));
    void* const options = dlsym(RTLD_DEFAULT, "opt");
    return is_set != nullptr && options != nullptr && is_set(options, name);
}

// A site that sets SrunPortRange has opened that range in the firewall of every node that runs srun, but has
// sized it for srun alone. So the hub borrows a port only if that leaves enough for this srun and another.
std::optional<PortRange> spare_srun_ports(std::uint32_t nodes)
{
    const std::uint16_t* ends = configuration().srun_port_range;
    if (ends == nullptr) {
        return std::nullopt;
    }
    const PortRange range = {ends[0], ends[1]};
    const int least = 2 * static_cast<int>((std::max(nodes, 1U) + 47) / 48); // that srun has yet to open
    const int enough = least + spare_ports;
    const Instant deadline = Clock::now() + wait_for_ports;
    int free = 0;
    while ((free = os::count_free_ports(range, enough)) < least && Clock::now() < deadline) {
        usleep(port_poll_microseconds);
    }
    const char* mpi = std::getenv("SLURM_MPI_TYPE");
    const bool is_moors_step = mpi != nullptr && mpi == std::string_view("moor");
    return free >= enough || (is_moors_step && free > least) ? std::optional(range) : std::nullopt;
}

void start_hub(StepHub& step_hub, rpc::NetworkOptions options, std::uint32_t nodes)
{
    if (has_srun_option("async")) {
        fail("srun --async exits before the step starts, so the step has no hub\n"
             "  try: run srun without --async, in the background");
    }
    const char* parameters = configuration().comm_params;
    options.listens_at_host_name = step_hub.listens_at_host_name =
        parameters != nullptr && strcasestr(parameters, "NoInAddrAny") != nullptr;

    rpc::HubListener listener = options.hub_listener(os::own_environment());
    listener.ports = spare_srun_ports(nodes).value_or(listener.ports);
    rpc::HubProcess hub = rpc::start_hub(rpc::CallerLocation::plugin, listener, {getpid()});
    step_hub.contact = hub.contact;
    step_hub.starter_socket = hub.starter_socket.release(); // stays open until srun exits
}

void warn_of_misuse(const rpc::NetworkOptions& options, const os::Environment& environment)
{
    const std::string value = os::get_variable(environment, settings::plugin.name).value_or("");
    if (!trim(value).empty() && !parse_flag(value)) {
        report(fmt::format("ignoring {}={}: it is neither on nor off", settings::plugin.name, value));
    } else if (is_turned_off(environment) && (options.iface || options.provider || options.explain)) {
        report(fmt::format("ignoring the --moor- options, because {} is off", settings::plugin.name));
    }
}

} // namespace

bool is_turned_off(const os::Environment& environment)
{
    return parse_flag(os::get_variable(environment, settings::plugin.name).value_or("")) == false;
}

// A step should hold no process and no port while it is queued. But srun runs no later hook with --async, and
// in a heterogeneous job the environment of a later hook reaches only one component.
void on_srun_options(const rpc::NetworkOptions& network_options)
{
    static int components = 0;
    if (++components > 1 || std::getenv("SLURM_HET_SIZE") != nullptr || has_srun_option("async")) {
        start_step_hub(network_options);
    }
}

std::string start_step_hub(const rpc::NetworkOptions& network_options, std::uint32_t nodes)
{
    if (!own_step_hub()) {
        const os::Environment environment = os::own_environment();
        warn_of_misuse(network_options, environment);
        StepHub step_hub = {.is_off = is_turned_off(environment),
                            .waits_for_children = has_srun_option("wait-for-children"),
                            .srun = getpid()};
        try {
            if (!step_hub.is_off) {
                start_hub(step_hub, network_options, nodes);
            }
        } catch (const Error& error) {
            step_hub.error = error.what();
        }
        setenv(StepHub::variable, rpc::to_versioned_hex(encode(step_hub)).c_str(), 1);
    }
    const char* text = std::getenv(StepHub::variable);
    return text != nullptr ? text : "";
}

int status_from_hub()
{
    std::uint8_t status = 0;
    if (const auto step_hub = own_step_hub()) {
        recv(step_hub->starter_socket, &status, 1, MSG_DONTWAIT | MSG_PEEK);
    }
    return status;
}

} // namespace moor::plugin
