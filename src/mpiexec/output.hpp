// Merges the ranks' output into mpiexec's stdout and stderr, in whole lines. It never blocks on a slow
// reader, because mpiexec is also the hub.
#pragma once

#include "mpiexec/messages.hpp"
#include "os/event_loop.hpp"
#include "util/report_queue.hpp"

#include <deque>
#include <set>

namespace moor::mpiexec {

class OutputMerger final : private ReportQueue {
public:
    struct Handlers {
        std::function<void()> has_room_again;
        std::function<void(int error)> cannot_write; // once for each stream, whose output is then dropped
    };

    // How the tasks' output should be set up, given where this process's stdout and stderr lead.
    static rpc::OutputOptions streams_for_tasks();

    OutputMerger(os::EventLoop& loop, const rpc::OutputOptions& streams, bool labels, Handlers handlers);
    OutputMerger(const OutputMerger&) = delete;

    void print(std::size_t host, const Output& output);
    bool has_room() const { return queued_ < 256 * KiB; }

    // Flushes all partial lines.
    void finish();
    bool is_idle() const { return queue_.empty(); }

private:
    using SourceId = std::pair<std::size_t, std::uint32_t>; // the host, and the pipe on it

    // One output stream of one rank.
    struct Source {
        rpc::OutputStream stream;
        std::string buffered;
        std::size_t complete_size = 0; // how much of `buffered` is complete lines
        bool flushes_partial_line = false;
        bool has_ended = false;
        os::EventLoop::Registration prompt_timer = {};
    };

    // mpiexec's stdout or stderr. After a partial line it is reserved for a while, so that the line's source
    // can finish it before others write.
    struct Sink {
        int descriptor = 0;
        bool is_broken = false;
        std::optional<SourceId> writer = {}; // the source of the partial line at its end, if any
        bool is_reserved = false;
        os::EventLoop::Registration reservation = {};
        std::set<SourceId> waiting = {};
    };

    void enqueue_report(std::string_view text) override;
    void flush(SourceId id);
    void enqueue(Sink& sink, SourceId id, Rank rank, std::string_view text);
    void release(Sink& sink);
    void write_queue();

    os::EventLoop& loop_;
    rpc::OutputOptions streams_;
    bool labels_;
    Handlers handlers_;
    std::map<SourceId, Source> sources_;
    Sink sinks_[2] = {{STDOUT_FILENO}, {STDERR_FILENO}};

    std::deque<std::pair<Sink*, std::string>> queue_;
    std::size_t written_ = 0; // bytes of the queue's first entry
    Bytes queued_ = 0;
    os::EventLoop::Registration writable_;
};

} // namespace moor::mpiexec
