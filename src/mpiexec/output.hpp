// The job's output, in whole lines. It never waits for a slow reader, because mpiexec is also the hub.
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

    // Looks at what this process's standard output and error are.
    static rpc::OutputOptions streams_for_tasks();

    OutputMerger(os::EventLoop& loop, const rpc::OutputOptions& streams, bool labels, Handlers handlers);
    OutputMerger(const OutputMerger&) = delete;

    void print(std::size_t host, const Output& output);
    bool has_room() const { return queued_ < 256 * KiB; }

    // Lets go of unfinished lines.
    void finish();
    bool is_idle() const { return queue_.empty(); }

private:
    using VoiceId = std::pair<std::size_t, std::uint32_t>;

    struct Voice {
        rpc::OutputStream stream;
        std::string held;
        std::size_t whole = 0; // of that, the finished lines
        bool is_due = false;   // an unfinished line is to be shown
        bool has_ended = false;
        os::EventLoop::Registration patience = {};
    };

    struct Page {
        int descriptor = 0;
        bool is_broken = false;
        std::optional<VoiceId> writer = {}; // of the unfinished line at its end
        bool is_reserved = false;           // for the writer to finish it
        os::EventLoop::Registration reservation = {};
        std::set<VoiceId> waiting = {};
    };

    void enqueue_report(std::string_view text) override;
    void speak(VoiceId id);
    void put(Page& page, VoiceId id, Rank rank, std::string_view text);
    void release(Page& page);
    void write_queue();

    os::EventLoop& loop_;
    rpc::OutputOptions streams_;
    bool labels_;
    Handlers handlers_;
    std::map<VoiceId, Voice> voices_;
    Page pages_[2] = {{STDOUT_FILENO}, {STDERR_FILENO}};

    std::deque<std::pair<Page*, std::string>> queue_;
    std::size_t written_ = 0; // of the first entry
    Bytes queued_ = 0;
    os::EventLoop::Registration writable_;
};

} // namespace moor::mpiexec
