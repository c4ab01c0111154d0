#include "mpiexec/output.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>

#include <climits>

namespace moor::mpiexec {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t max_line_size = MiB;

// A prompt has no newline, so a partial line is shown after a short delay. Other sources then wait for
// `reservation_time` at most.
constexpr Duration prompt_delay = 50ms;
constexpr Duration reservation_time = 2s;

// A write of this size or more comes from a full stdio buffer, and is not a prompt.
constexpr std::size_t min_stdio_buffer = 4096;

} // namespace

rpc::OutputOptions OutputMerger::streams_for_tasks()
{
    struct stat output = {};
    struct stat errors = {};
    fstat(STDOUT_FILENO, &output);
    fstat(STDERR_FILENO, &errors);
    return {true, output.st_dev == errors.st_dev && output.st_ino == errors.st_ino,
            isatty(STDOUT_FILENO) == 1};
}

OutputMerger::OutputMerger(os::EventLoop& loop, const rpc::OutputOptions& streams, bool labels,
                           Handlers handlers)
    : loop_(loop), streams_(streams), labels_(labels), handlers_(std::move(handlers))
{
}

void OutputMerger::print(std::size_t host, const Output& output)
{
    const SourceId id = {host, output.pipe_id};
    Source& source = sources_[id];
    source.stream = output.stream;
    if (const std::size_t last = output.text.rfind('\n'); last != std::string::npos) {
        source.complete_size = source.buffered.size() + last + 1;
    }
    source.buffered += output.text;
    source.has_ended = output.text.empty();
    source.flushes_partial_line = source.has_ended;
    source.prompt_timer = {};

    const bool may_prompt =
        streams_.is_terminal || (source.stream.rank == 0 && output.text.size() < min_stdio_buffer);
    if (may_prompt && !source.has_ended && !source.buffered.ends_with('\n')) {
        source.prompt_timer = loop_.after(prompt_delay, [this, id, &source] {
            source.flushes_partial_line = true;
            flush(id);
        });
    }
    flush(id);
}

void OutputMerger::enqueue_report(std::string_view text)
{
    print(SIZE_MAX, {0, {no_rank, true}, fmt::format("moor: {}\n", text)});
}

void OutputMerger::finish()
{
    while (!sources_.empty()) {
        const auto first = sources_.begin();
        print(first->first.first, {first->first.second, first->second.stream, ""});
        for (Sink& sink : sinks_) {
            release(sink);
        }
    }
}

void OutputMerger::flush(SourceId id)
{
    const auto found = sources_.find(id);
    if (found == sources_.end()) {
        return;
    }
    Source& source = found->second;
    Sink& sink = sinks_[source.stream.is_stderr && !streams_.are_merged ? 1 : 0];
    const bool is_writer = sink.writer == id;
    const bool is_overfull = source.buffered.size() >= max_line_size;
    if (sink.is_reserved && !is_writer && !is_overfull) {
        sink.waiting.insert(id);
        return;
    }
    std::size_t size = std::exchange(source.complete_size, 0);
    if (source.flushes_partial_line || (size == 0 && (is_writer || is_overfull))) {
        size = source.buffered.size();
    }
    if (size > 0) {
        enqueue(sink, id, source.stream.rank, std::string_view(source.buffered).substr(0, size));
        source.buffered.erase(0, size);
    }
    const bool has_ended = source.has_ended;
    if (has_ended) {
        sources_.erase(found);
    }
    if (sink.is_reserved && (!sink.writer || (has_ended && sink.writer == id))) {
        release(sink);
    }
}

void OutputMerger::enqueue(Sink& sink, SourceId id, Rank rank, std::string_view text)
{
    std::string shown = sink.writer && sink.writer != id ? "\n" : "";
    const bool continues = sink.writer == id;
    if (labels_ && rank != no_rank) {
        const std::string label = fmt::format("[{}] ", rank);
        for (std::size_t start = 0; start < text.size();) {
            const std::size_t end = std::min(text.find('\n', start), text.size() - 1) + 1;
            shown.append(start == 0 && continues ? "" : label).append(text.substr(start, end - start));
            start = end;
        }
    } else {
        shown += text;
    }
    sink.writer = text.ends_with('\n') ? std::nullopt : std::optional(id);
    if (sink.writer && !continues) {
        sink.is_reserved = true;
        sink.reservation = loop_.after(reservation_time, [this, &sink] { release(sink); });
    }
    queued_ += std::ssize(shown);
    queue_.emplace_back(&sink, std::move(shown));
    if (queue_.size() == 1) {
        write_queue();
    }
}

void OutputMerger::release(Sink& sink)
{
    sink.is_reserved = false;
    sink.reservation = {};
    for (const SourceId& id : std::exchange(sink.waiting, {})) {
        flush(id);
    }
}

// stdout and stderr are shared with other processes, so they cannot be made nonblocking. A writable pipe
// takes PIPE_BUF bytes without blocking. Each write ends at a newline if it can, because the hub prints too.
void OutputMerger::write_queue()
{
    const bool was_full = !has_room();
    writable_ = {};
    while (!queue_.empty()) {
        auto& [sink, text] = queue_.front();
        pollfd ready = {sink->descriptor, POLLOUT, 0};
        if (!sink->is_broken && poll(&ready, 1, 0) == 0) {
            writable_ = loop_.watch(
                sink->descriptor, [this] { write_queue(); }, os::EventLoop::Ready::to_write);
            break;
        }
        std::string_view part = std::string_view(text).substr(written_, PIPE_BUF);
        if (const std::size_t last = part.rfind('\n');
            last != std::string_view::npos && part.size() == PIPE_BUF) {
            part = part.substr(0, last + 1);
        }
        const ssize_t size =
            sink->is_broken ? std::ssize(part) : write(sink->descriptor, part.data(), part.size());
        if (size < 0 && errno != EAGAIN && errno != EINTR) {
            sink->is_broken = true;
            handlers_.cannot_write(errno);
        } else if (size > 0) {
            queued_ -= size;
            if ((written_ += size) == text.size()) {
                queue_.pop_front();
                written_ = 0;
            }
        }
    }
    if (was_full && has_room()) {
        handlers_.has_room_again();
    }
}

} // namespace moor::mpiexec
