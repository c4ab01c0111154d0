// The job on this host, as the agent's parent (mpiexec or a proxy) sees it. It starts the agent, reads the
// tasks' output from the pipes that the agent passes up, and waits for the agent to exit.
#pragma once

#include "mpiexec/messages.hpp"
#include "os/event_loop.hpp"

namespace moor::mpiexec {

class LocalJob {
public:
    struct Handlers {
        std::function<void(const Output&)> output_read;
        std::function<bool()> has_room;                      // after it has returned false, call `resume`
        std::function<void(const std::string& error)> ended; // after the last output; empty on success
    };

    // Starts the agent. If rank 0 is on this host, `input` becomes its standard input.
    LocalJob(os::EventLoop& loop, const rpc::AgentConfig& config, int input, Handlers handlers);
    LocalJob(const LocalJob&) = delete;

    // Kills the job's remaining processes.
    ~LocalJob();

    void resume();

private:
    struct OutputPipe {
        os::Descriptor pipe;
        rpc::OutputStream stream;
        os::EventLoop::Registration watch = {};
    };

    void add_pipe(os::Descriptor pipe, const rpc::OutputStream& stream);
    void watch_pipe(std::uint32_t id);
    std::size_t read_pipe(std::uint32_t id);
    void receive_pipes();
    void finish();
    void kill_leftovers() const;

    os::EventLoop& loop_;
    Handlers handlers_;
    std::string host_;
    std::optional<rpc::Connection> streams_;
    os::EventLoop::Registration streams_watch_;
    std::map<std::uint32_t, OutputPipe> pipes_;
    std::vector<std::uint32_t> paused_;
    std::uint32_t next_pipe_id_ = 0;
    bool has_other_children_;
    pid_t agent_ = 0;
    os::Process agent_process_;
    os::EventLoop::Registration agent_watch_;
};

// Throws an Error on failure.
os::Pipe open_pipe();

// The current working folder. Empty if it has been deleted.
std::string working_folder();

} // namespace moor::mpiexec
