#include "mpiexec/local_job.hpp"

#include "os/unix_socket.hpp"
#include "rpc/daemons.hpp"
#include "util/error.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <climits>
#include <csignal>

namespace moor::mpiexec {

std::pair<os::Descriptor, os::Descriptor> open_pipe()
{
    int ends[2] = {};
    if (pipe2(ends, O_CLOEXEC) != 0) {
        fail_system("cannot make a pipe (see ulimit -n)");
    }
    return {os::Descriptor(ends[0]), os::Descriptor(ends[1])};
}

std::string working_folder()
{
    char path[PATH_MAX];
    return getcwd(path, sizeof path) != nullptr ? path : "";
}

LocalJob::LocalJob(os::EventLoop& loop, const rpc::AgentConfig& brief, int input, Handlers handlers)
    : loop_(loop),
      handlers_(std::move(handlers)),
      host_(brief.node_name),
      has_other_children_(os::has_children())
{
    auto [ours, theirs] = os::socket_pair();
    auto [complaints, agents_errors] = open_pipe();
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1); // in case the agent is killed
    agent_ = rpc::start_agent_as_child(brief, input, agents_errors.get(), theirs.get());
    os::raise_descriptor_limit(); // not before, since the tasks inherit it

    agent_process_ = os::Process(agent_);
    agent_watch_ = loop_.watch(agent_process_.descriptor(), [this] { finish(); });
    streams_.emplace(std::move(ours));
    streams_watch_ = loop_.watch(streams_->descriptor(), [this] { take_streams(); });
    add_tap(std::move(complaints), {no_rank, true});
}

LocalJob::~LocalJob()
{
    agent_process_.signal(SIGKILL);
    sweep();
}

// A shell may have left children to this process, such as the tee of `> >(tee log)`, which must be spared.
// The agent sweeps up itself unless it is killed, and the tasks die with it.
void LocalJob::sweep() const
{
    if (!has_other_children_) {
        os::kill_and_reap_children();
    }
}

void LocalJob::resume()
{
    for (const std::uint32_t id : std::exchange(paused_, {})) {
        watch_tap(id);
    }
}

void LocalJob::add_tap(os::Descriptor pipe, const rpc::OutputStream& stream)
{
    fcntl(pipe.get(), F_SETFL, O_NONBLOCK);
    taps_[next_tap_] = {std::move(pipe), stream};
    watch_tap(next_tap_++);
}

void LocalJob::watch_tap(std::uint32_t id)
{
    Tap& tap = taps_.at(id);
    tap.watch = loop_.watch(tap.pipe.get(), [this, id, &tap] {
        if (handlers_.has_room()) {
            read_tap(id);
        } else {
            tap.watch = {};
            paused_.push_back(id);
        }
    });
}

// A terminal ends with EIO.
std::size_t LocalJob::read_tap(std::uint32_t id)
{
    const Tap& tap = taps_.at(id);
    char text[64 * KiB];
    const ssize_t size = read(tap.pipe.get(), text, sizeof text);
    if (size < 0 && errno == EAGAIN) {
        return 0;
    }
    const Output output = {id, tap.stream, {text, size > 0 ? static_cast<std::size_t>(size) : 0}};
    if (size <= 0) {
        taps_.erase(id);
    }
    handlers_.heard(output);
    return output.text.size();
}

void LocalJob::take_streams()
{
    while (const std::optional<rpc::Frame> frame = streams_->receive()) {
        try {
            add_tap(streams_->take_file(), frame->as<rpc::OutputStream>());
        } catch (const Error&) {
            fail("cannot read the output of all the ranks on {}: too many files are open\n"
                 "  try: raise ulimit -Hn to six times the number of ranks there",
                 host_);
        }
    }
    if (streams_->is_closed()) {
        streams_watch_ = {};
    }
}

void LocalJob::finish()
{
    agent_watch_ = {};
    int status = 0;
    waitpid(agent_, &status, 0);
    sweep();
    try {
        take_streams();
    } catch (const Error&) { // their output is lost, and the job must still end
    }
    streams_watch_ = {};
    paused_.clear();

    // What a pipe holds is bounded. A writer that could not be killed is not waited for.
    while (!taps_.empty()) {
        const std::uint32_t id = taps_.begin()->first;
        for (std::size_t taken = 0, size = 1; size > 0 && taken <= MiB; taken += size) {
            size = read_tap(id);
        }
        taps_.erase(id);
    }
    handlers_.ended(
        status == 0 ? "" : fmt::format("the job's agent on {} {}", host_, os::describe_wait_status(status)));
}

} // namespace moor::mpiexec
