// The job on this host, as the agent's parent sees it: a process to wait for, and the tasks' output to read.
#pragma once

#include "boot/loop.hpp"
#include "launch/messages.hpp"

namespace moor::launch {

class Outpost {
public:
    struct Handlers {
        std::function<void(const Output&)> heard;
        std::function<bool()> has_room;                        // once it has not, call `resume`
        std::function<void(const std::string& trouble)> ended; // after the last output; empty if all is well
    };

    // Starts the agent, whose first task reads `input` if it is rank 0.
    Outpost(boot::Loop& loop, const boot::AgentBrief& brief, int input, Handlers handlers);
    Outpost(const Outpost&) = delete;

    // Kills whatever is left.
    ~Outpost();

    void resume();

private:
    struct Tap {
        Descriptor pipe;
        boot::Stream stream;
        boot::Loop::Registration watch = {};
    };

    void add_tap(Descriptor pipe, const boot::Stream& stream);
    void watch_tap(std::uint32_t id);
    std::size_t read_tap(std::uint32_t id);
    void take_streams();
    void finish();
    void sweep() const;

    boot::Loop& loop_;
    Handlers handlers_;
    std::string host_;
    std::optional<boot::Connection> streams_;
    boot::Loop::Registration streams_watch_;
    std::map<std::uint32_t, Tap> taps_;
    std::vector<std::uint32_t> paused_;
    std::uint32_t next_tap_ = 0;
    bool has_other_children_;
    pid_t agent_ = 0;
    boot::Process agent_process_;
    boot::Loop::Registration agent_watch_;
};

// The ends to read and to write.
std::pair<Descriptor, Descriptor> open_pipe();

// Empty if it has been deleted.
std::string working_folder();

} // namespace moor::launch
