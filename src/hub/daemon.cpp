#include "hub/daemon.hpp"

#include "hub/hub.hpp"
#include "rpc/daemons.hpp"

#include <sys/socket.h>

#include <csignal>

namespace moor::hub {
namespace {

// For the ranks that the agents can reach to exit by themselves, with the job's status.
constexpr auto time_to_exit = std::chrono::seconds(2);

// The hub holds srun's standard error, which someone may be reading to its end.
constexpr auto time_to_outlive_srun = std::chrono::seconds(1);

} // namespace

void run_hub(const rpc::HubConfig& brief)
{
    os::raise_descriptor_limit();
    os::EventLoop loop;
    Hub hub(loop, brief.hub_contact);
    hub.listen(os::Descriptor(rpc::inherited::local_socket));
    if (brief.hub_contact.port != 0) {
        hub.listen(os::Descriptor(rpc::inherited::port_socket));
    }

    const os::Process srun = brief.srun != 0 ? os::Process(brief.srun) : os::Process();
    bool is_needed = true;
    bool is_overdue = false;
    os::EventLoop::Registration overdue;
    os::EventLoop::Registration lifeline = loop.watch(rpc::inherited::starter_socket, [&] {
        lifeline = {};
        is_needed = false;
        if (brief.srun != 0) {
            overdue = loop.after(time_to_outlive_srun, [&] { is_overdue = true; });
        }
    });

    os::EventLoop::Registration last_resort;
    hub.on_ending([&](const Hub::Ending& ending) {
        if (brief.srun == 0 && hub.has_several_ranks()) { // it speaks through rank 0's pipe to the launcher
            os::await_output_drained();
        }
        if (ending.status_is_known) {
            const auto status = static_cast<std::uint8_t>(ending.status);
            send(rpc::inherited::starter_socket, &status, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
        }
        if (!ending.reached_all) {
            last_resort = loop.after(time_to_exit, [&] { srun.signal(SIGTERM); }); // srun then kills its step
        }
    });
    while (is_needed || (hub.has_agents() && !is_overdue)) {
        hub.serve();
    }
}

} // namespace moor::hub
