#include "hub/child_hub.hpp"

#include "hub/hub.hpp"
#include "rpc/daemons.hpp"

namespace moor::hub {

void run_child_hub(const rpc::HubConfig& brief)
{
    os::raise_descriptor_limit();
    os::EventLoop loop;
    Hub hub(loop, brief.hub_contact);
    hub.listen(os::Descriptor(rpc::inherited::local_socket));
    if (brief.hub_contact.port != 0) {
        hub.listen(os::Descriptor(rpc::inherited::port_socket));
    }

    bool is_needed = true;
    const auto hear = [&](const rpc::Frame& frame) {
        if (frame.kind == rpc::Kind::signal) {
            hub.signal_tasks(frame.as<rpc::Signal>().number);
        } else {
            hub.spawn_manager().answer(frame.as<rpc::SpawnMessage>());
        }
    };
    rpc::AsyncConnection midwife(loop, rpc::Connection(os::Descriptor(rpc::inherited::starter_socket)),
                                 {hear, [&](const std::string&) { is_needed = false; }});
    hub.spawn_manager().defer_to([&](const rpc::SpawnMessage& post) { midwife.send(post); });

    // Whether the end is an error of MPI_Comm_spawn or the end of the whole family is not known here.
    std::string last_words;
    hub.capture_end_message(last_words);
    hub.on_ending([&](const Hub::Ending& ending) {
        midwife.send(rpc::SpawnMessage{0, rpc::spawn::ChildOutcome{true, ending.status, last_words}});
    });
    while (is_needed && (hub.ending() || hub.cancellation().is_pending() || !hub.have_all_agents_joined() ||
                         hub.has_agents())) {
        hub.serve();
    }
    midwife.send(rpc::SpawnMessage{0, rpc::spawn::ChildOutcome{.first_failure = hub.first_failure()}});
    while (is_needed && midwife.has_backlog()) {
        hub.serve();
    }
}

} // namespace moor::hub
