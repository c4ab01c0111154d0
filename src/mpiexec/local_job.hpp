// The job on this host, as the agent's parent sees it: a process to wait for, and the tasks' output to read.
#pragma once

#include "mpiexec/messages.hpp"
#include "os/event_loop.hpp"

namespace moor::mpiexec {

class LocalJob {
public:
    struct Handlers {
        std::function<void(const Output&)> heard;
        std::function<bool()> has_room;                        // once it has not, call `resume`
        std::function<void(const std::string& trouble)> ended; // after the last output; empty if all is well
    };

    // Starts the agent, whose first task reads `input` if it is rank 0.
    LocalJob(os::EventLoop& loop, const rpc::AgentConfig& brief, int input, Handlers handlers);
    LocalJob(const LocalJob&) = delete;

    // Kills whatever is left.
    ~LocalJob();

    void resume();

private:
    struct Tap {
        os::Descriptor pipe;
        rpc::OutputStream stream;
        os::EventLoop::Registration watch = {};
    };

    void add_tap(os::Descriptor pipe, const rpc::OutputStream& stream);
    void watch_tap(std::uint32_t id);
    std::size_t read_tap(std::uint32_t id);
    void take_streams();
    void finish();
    void sweep() const;

    os::EventLoop& loop_;
    Handlers handlers_;
    std::string host_;
    std::optional<rpc::Connection> streams_;
    os::EventLoop::Registration streams_watch_;
    std::map<std::uint32_t, Tap> taps_;
    std::vector<std::uint32_t> paused_;
    std::uint32_t next_tap_ = 0;
    bool has_other_children_;
    pid_t agent_ = 0;
    os::Process agent_process_;
    os::EventLoop::Registration agent_watch_;
};

// The ends to read and to write.
std::pair<os::Descriptor, os::Descriptor> open_pipe();

// Empty if it has been deleted.
std::string working_folder();

} // namespace moor::mpiexec
