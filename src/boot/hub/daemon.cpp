#include "boot/hub/daemon.hpp"

#include "boot/hub/hub.hpp"
#include "boot/launch.hpp"

#include <sys/socket.h>

#include <csignal>

namespace moor::boot {
namespace {

// For the ranks that the agents can reach to exit by themselves, with the job's status.
constexpr auto time_to_exit = std::chrono::seconds(2);

// The hub holds srun's standard error, which someone may be reading to its end.
constexpr auto time_to_outlive_srun = std::chrono::seconds(1);

} // namespace

void run_hub(const HubBrief& brief)
{
    raise_descriptor_limit();
    Loop loop;
    Hub hub(loop, brief.invitation);
    hub.listen(Descriptor(inherited::local_socket));
    if (brief.invitation.port != 0) {
        hub.listen(Descriptor(inherited::port_socket));
    }

    const Process srun = brief.srun != 0 ? Process(brief.srun) : Process();
    bool is_needed = true;
    bool is_overdue = false;
    Loop::Registration overdue;
    Loop::Registration lifeline = loop.watch(inherited::lifeline, [&] {
        lifeline = {};
        is_needed = false;
        if (brief.srun != 0) {
            overdue = loop.after(time_to_outlive_srun, [&] { is_overdue = true; });
        }
    });

    Loop::Registration last_resort;
    hub.on_ending([&](const Hub::Ending& ending) {
        if (brief.srun == 0 && hub.has_several_ranks()) { // it speaks through rank 0's pipe to the launcher
            await_readers();
        }
        if (ending.status_is_known) {
            const auto status = static_cast<std::uint8_t>(ending.status);
            send(inherited::lifeline, &status, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
        }
        if (!ending.reached_all) {
            last_resort = loop.after(time_to_exit, [&] { srun.signal(SIGTERM); }); // srun then kills its step
        }
    });
    while (is_needed || (hub.has_agents() && !is_overdue)) {
        hub.serve();
    }
}

} // namespace moor::boot
