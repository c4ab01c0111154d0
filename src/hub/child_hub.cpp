#include "hub/child_hub.hpp"

#include "hub/hub.hpp"
#include "rpc/daemons.hpp"

namespace moor::hub {

void run_child_hub(const rpc::HubConfig& config)
{
    os::raise_descriptor_limit();
    os::EventLoop loop;
    Hub hub(loop, config.hub_contact);
    hub.listen(os::Descriptor(rpc::inherited::local_socket));
    if (config.hub_contact.port != 0) {
        hub.listen(os::Descriptor(rpc::inherited::port_socket));
    }

    bool is_needed = true;
    const auto receive = [&](const rpc::Frame& frame) {
        if (frame.kind == rpc::Kind::signal) {
            hub.signal_tasks(frame.as<rpc::Signal>().number);
        } else {
            hub.spawn_manager().reply(frame.as<rpc::SpawnMessage>());
        }
    };
    rpc::AsyncConnection parent_agent(loop, rpc::Connection(os::Descriptor(rpc::inherited::starter_socket)),
                                      {receive, [&](const std::string&) { is_needed = false; }});
    hub.spawn_manager().forward_to_parent(
        [&](const rpc::SpawnMessage& message) { parent_agent.send(message); });
    hub.step_log().redirect(
        [&](std::string_view line) { parent_agent.send(rpc::LogRecord{std::string(line)}); });

    // Only the root hub knows whether a failure is an error of MPI_Comm_spawn or ends the whole job tree. So
    // the message goes there.
    std::string end_message;
    hub.capture_end_message(end_message);
    hub.on_ending([&](const Hub::Ending& ending) {
        parent_agent.send(rpc::SpawnMessage{0, rpc::spawn::ChildOutcome{true, ending.status, end_message}});
    });
    while (is_needed && (hub.ending() || hub.cancellation().is_pending() || !hub.have_all_agents_joined() ||
                         hub.has_agents())) {
        hub.serve();
    }
    parent_agent.send(rpc::SpawnMessage{0, rpc::spawn::ChildOutcome{.first_failure = hub.first_failure()}});
    while (is_needed && parent_agent.has_backlog()) {
        hub.serve();
    }
}

} // namespace moor::hub
