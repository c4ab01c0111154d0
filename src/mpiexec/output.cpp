#include "mpiexec/output.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>

#include <climits>

namespace moor::mpiexec {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t longest_line = MiB;

// A prompt has no newline, so it is shown after a pause. Others then hold back for a while.
constexpr Duration pause_of_prompt = 50ms;
constexpr Duration time_to_finish_line = 2s;

// What a language's library writes because its buffer is full is at least this long, and is no prompt.
constexpr std::size_t smallest_buffer = 4096;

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
    const VoiceId id = {host, output.tap};
    Voice& voice = voices_[id];
    voice.stream = output.stream;
    if (const std::size_t last = output.text.rfind('\n'); last != std::string::npos) {
        voice.whole = voice.held.size() + last + 1;
    }
    voice.held += output.text;
    voice.has_ended = output.text.empty();
    voice.is_due = voice.has_ended;
    voice.patience = {};

    const bool may_prompt =
        streams_.is_terminal || (voice.stream.rank == 0 && output.text.size() < smallest_buffer);
    if (may_prompt && !voice.has_ended && !voice.held.ends_with('\n')) {
        voice.patience = loop_.after(pause_of_prompt, [this, id, &voice] {
            voice.is_due = true;
            speak(id);
        });
    }
    speak(id);
}

void OutputMerger::enqueue_report(std::string_view text)
{
    print(SIZE_MAX, {0, {no_rank, true}, fmt::format("moor: {}\n", text)});
}

void OutputMerger::finish()
{
    while (!voices_.empty()) {
        const auto first = voices_.begin();
        print(first->first.first, {first->first.second, first->second.stream, ""});
        for (Page& page : pages_) {
            release(page);
        }
    }
}

void OutputMerger::speak(VoiceId id)
{
    const auto found = voices_.find(id);
    if (found == voices_.end()) {
        return;
    }
    Voice& voice = found->second;
    Page& page = pages_[voice.stream.is_stderr && !streams_.are_merged ? 1 : 0];
    const bool is_writer = page.writer == id;
    const bool is_overfull = voice.held.size() >= longest_line;
    if (page.is_reserved && !is_writer && !is_overfull) {
        page.waiting.insert(id);
        return;
    }
    std::size_t size = std::exchange(voice.whole, 0);
    if (voice.is_due || (size == 0 && (is_writer || is_overfull))) {
        size = voice.held.size();
    }
    if (size > 0) {
        put(page, id, voice.stream.rank, std::string_view(voice.held).substr(0, size));
        voice.held.erase(0, size);
    }
    const bool has_ended = voice.has_ended;
    if (has_ended) {
        voices_.erase(found);
    }
    if (page.is_reserved && (!page.writer || (has_ended && page.writer == id))) {
        release(page);
    }
}

void OutputMerger::put(Page& page, VoiceId id, Rank rank, std::string_view text)
{
    std::string shown = page.writer && page.writer != id ? "\n" : "";
    const bool continues = page.writer == id;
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
    page.writer = text.ends_with('\n') ? std::nullopt : std::optional(id);
    if (page.writer && !continues) {
        page.is_reserved = true;
        page.reservation = loop_.after(time_to_finish_line, [this, &page] { release(page); });
    }
    queued_ += std::ssize(shown);
    queue_.emplace_back(&page, std::move(shown));
    if (queue_.size() == 1) {
        write_queue();
    }
}

void OutputMerger::release(Page& page)
{
    page.is_reserved = false;
    page.reservation = {};
    for (const VoiceId& id : std::exchange(page.waiting, {})) {
        speak(id);
    }
}

// The streams are shared with other processes, so they cannot be made nonblocking. One that is writable
// takes PIPE_BUF bytes without waiting. Each write ends a line if it can, since the hub prints too.
void OutputMerger::write_queue()
{
    const bool was_full = !has_room();
    writable_ = {};
    while (!queue_.empty()) {
        auto& [page, text] = queue_.front();
        pollfd ready = {page->descriptor, POLLOUT, 0};
        if (!page->is_broken && poll(&ready, 1, 0) == 0) {
            writable_ = loop_.watch(
                page->descriptor, [this] { write_queue(); }, os::EventLoop::Ready::to_write);
            break;
        }
        std::string_view part = std::string_view(text).substr(written_, PIPE_BUF);
        if (const std::size_t last = part.rfind('\n');
            last != std::string_view::npos && part.size() == PIPE_BUF) {
            part = part.substr(0, last + 1);
        }
        const ssize_t size =
            page->is_broken ? std::ssize(part) : write(page->descriptor, part.data(), part.size());
        if (size < 0 && errno != EAGAIN && errno != EINTR) {
            page->is_broken = true;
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
