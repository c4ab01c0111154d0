#include "hub/daemon.hpp"

#include "hub/hub.hpp"
#include "os/line_socket.hpp"
#include "os/unix_socket.hpp"
#include "rpc/daemons.hpp"
#include "slurm/allocation.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

#include <csignal>

namespace moor::hub {
namespace {

// The ranks that have an agent get this long to exit by themselves, with the job's status.
constexpr auto rank_exit_timeout = std::chrono::seconds(2);

// The hub holds srun's standard error, which someone may be reading to its end.
constexpr auto max_time_after_srun = std::chrono::seconds(1);

} // namespace

void run_hub(const rpc::HubConfig& config)
{
    os::raise_descriptor_limit();
    os::EventLoop loop;
    Hub hub(loop, config.hub_contact);
    hub.listen(os::Descriptor(rpc::inherited::local_socket));
    if (config.hub_contact.port != 0) {
        hub.listen(os::Descriptor(rpc::inherited::port_socket));
    }

    const os::Process srun = config.srun != 0 ? os::Process(config.srun) : os::Process();
    if (config.srun != 0) {
        hub.set_sstat(slurm::command_beside(config.srun, "sstat"));
    }
    if (!config.guest_socket.empty()) {
        hub.step_log().redirect([&](std::string_view line) {
            os::LineSocket(os::connect_abstract(config.guest_socket), 0).send(fmt::format("log {}", line));
        });
    }
    bool is_needed = true;
    bool is_overdue = false;
    os::EventLoop::Registration overdue_timer;
    os::EventLoop::Registration starter_watch = loop.watch(rpc::inherited::starter_socket, [&] {
        starter_watch = {};
        is_needed = false;
        if (config.srun != 0) {
            is_overdue = !hub.has_been_asked_for_run();
            overdue_timer = loop.after(max_time_after_srun, [&] { is_overdue = true; });
        }
    });

    os::EventLoop::Registration kill_timer;
    hub.on_ending([&](const Hub::Ending& ending) {
        if (config.srun == 0 && hub.has_several_ranks()) { // the message goes through rank 0's stderr pipe
            os::await_output_drained();
        }
        if (ending.status_is_known) {
            const auto status = static_cast<std::uint8_t>(ending.status);
            send(rpc::inherited::starter_socket, &status, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
        }
        if (!ending.reached_all) {
            kill_timer =
                loop.after(rank_exit_timeout, [&] { srun.signal(SIGTERM); }); // srun then kills its step
        }
    });
    while (is_needed || (hub.has_agents() && !is_overdue)) {
        hub.serve();
    }
}

} // namespace moor::hub
