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

os::Pipe open_pipe()
{
    os::Pipe ends = os::open_pipe();
    if (!ends.reader) {
        fail_system("cannot make a pipe (see ulimit -n)");
    }
    return ends;
}

std::string working_folder()
{
    char path[PATH_MAX];
    return getcwd(path, sizeof path) != nullptr ? path : "";
}

LocalJob::LocalJob(os::EventLoop& loop, const rpc::AgentConfig& config, int input, Handlers handlers)
    : loop_(loop),
      handlers_(std::move(handlers)),
      host_(config.node_name),
      has_other_children_(os::has_children())
{
    auto [ours, theirs] = os::socket_pair();
    auto [errors_read_end, errors_write_end] = open_pipe();
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1); // to adopt the job's processes if the agent is killed
    agent_ = rpc::start_agent_as_child(config, input, errors_write_end.get(), theirs.get());
    os::raise_descriptor_limit(); // only now, or the tasks would inherit the raised limit

    agent_process_ = os::Process(agent_);
    agent_watch_ = loop_.watch(agent_process_.descriptor(), [this] { finish(); });
    streams_.emplace(std::move(ours));
    streams_watch_ = loop_.watch(streams_->descriptor(), [this] { receive_pipes(); });
    add_pipe(std::move(errors_read_end), {no_rank, true});
}

LocalJob::~LocalJob()
{
    agent_process_.signal(SIGKILL);
    kill_leftovers();
}

// A shell may have left children to this process, such as the tee in `> >(tee log)`, and those must survive.
// Little is lost by skipping the kill: the agent cleans up unless it is killed itself, and the tasks die with
// it.
void LocalJob::kill_leftovers() const
{
    if (!has_other_children_) {
        os::kill_and_reap_children();
    }
}

void LocalJob::resume()
{
    for (const std::uint32_t id : std::exchange(paused_, {})) {
        watch_pipe(id);
    }
}

void LocalJob::add_pipe(os::Descriptor pipe, const rpc::OutputStream& stream)
{
    fcntl(pipe.get(), F_SETFL, O_NONBLOCK);
    pipes_[next_pipe_id_] = {std::move(pipe), stream};
    watch_pipe(next_pipe_id_++);
}

void LocalJob::watch_pipe(std::uint32_t id)
{
    OutputPipe& source = pipes_.at(id);
    source.watch = loop_.watch(source.pipe.get(), [this, id, &source] {
        if (handlers_.has_room()) {
            read_pipe(id);
        } else {
            source.watch = {};
            paused_.push_back(id);
        }
    });
}

// Returns the number of bytes read. Any error counts as the end of the stream, because a pty ends with EIO.
std::size_t LocalJob::read_pipe(std::uint32_t id)
{
    const OutputPipe& source = pipes_.at(id);
    char text[64 * KiB];
    const ssize_t size = read(source.pipe.get(), text, sizeof text);
    if (size < 0 && errno == EAGAIN) {
        return 0;
    }
    const Output output = {id, source.stream, {text, size > 0 ? static_cast<std::size_t>(size) : 0}};
    if (size <= 0) {
        pipes_.erase(id);
    }
    handlers_.output_read(output);
    return output.text.size();
}

void LocalJob::receive_pipes()
{
    while (const std::optional<rpc::Frame> frame = streams_->receive()) {
        try {
            add_pipe(streams_->take_file(), frame->as<rpc::OutputStream>());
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
    kill_leftovers();
    try {
        receive_pipes();
    } catch (const Error&) { // that output is lost, but the job must still end
    }
    streams_watch_ = {};
    paused_.clear();

    // Drain what the pipes hold, which is bounded. Do not wait for a writer that could not be killed.
    while (!pipes_.empty()) {
        const std::uint32_t id = pipes_.begin()->first;
        for (std::size_t taken = 0, size = 1; size > 0 && taken <= MiB; taken += size) {
            size = read_pipe(id);
        }
        pipes_.erase(id);
    }
    handlers_.ended(
        status == 0 ? "" : fmt::format("the job's agent on {} {}", host_, os::describe_wait_status(status)));
}

} // namespace moor::mpiexec
