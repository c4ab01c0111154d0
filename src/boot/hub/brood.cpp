#include "boot/hub/brood.hpp"

#include "boot/hub/hub.hpp"
#include "boot/launch.hpp"

namespace moor::boot {

void run_brood_hub(const HubBrief& brief)
{
    raise_descriptor_limit();
    Loop loop;
    Hub hub(loop, brief.invitation);
    hub.listen(Descriptor(inherited::local_socket));
    if (brief.invitation.port != 0) {
        hub.listen(Descriptor(inherited::port_socket));
    }

    bool is_needed = true;
    const auto hear = [&](const Frame& frame) {
        if (frame.kind == Kind::signal) {
            hub.signal_tasks(frame.as<Signal>().number);
        } else {
            hub.family().answer(frame.as<Post>());
        }
    };
    Line midwife(loop, Connection(Descriptor(inherited::lifeline)),
                 {hear, [&](const std::string&) { is_needed = false; }});
    hub.family().defer_to([&](const Post& post) { midwife.send(post); });

    // Whether the end is an error of MPI_Comm_spawn or the end of the whole family is not known here.
    std::string last_words;
    hub.keep_last_words(last_words);
    hub.on_ending([&](const Hub::Ending& ending) {
        midwife.send(Post{0, post::Outcome{true, ending.status, last_words}});
    });
    while (is_needed && (hub.ending() || hub.cancellation().is_pending() || !hub.has_met_all_agents() ||
                         hub.has_agents())) {
        hub.serve();
    }
    midwife.send(Post{0, post::Outcome{.first_failure = hub.first_failure()}});
    while (is_needed && midwife.has_backlog()) {
        hub.serve();
    }
}

} // namespace moor::boot
