#include "doctor/watched_child.hpp"

#include "os/event_loop.hpp"
#include "os/kill_deadline.hpp"
#include "os/process.hpp"
#include "rpc/daemons.hpp"
#include "util/error.hpp"

#include <fcntl.h>
#include <sys/wait.h>

namespace moor::doctor {
namespace {

// Half of the kept lines are the first, and half the last.
constexpr std::size_t max_kept_lines = 100;
constexpr std::size_t max_kept_length = 500;
constexpr std::size_t max_line_length = 64 * KiB;

class ChildWatch {
public:
    ChildWatch(pid_t child, os::Descriptor pipe, Duration patience,
               const std::function<bool(std::string_view)>& is_progress)
        : child_(child),
          process_(child),
          pipe_(std::move(pipe)),
          patience_(patience),
          is_progress_(is_progress)
    {
        fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
    }

    ChildOutput run()
    {
        const auto exit_watch = loop_.watch(process_.descriptor(), [this] { is_over_ = true; });
        pipe_watch_ = loop_.watch(pipe_.get(), [this] { read_some(); });
        restart_deadline();
        while (!is_over_) {
            loop_.run_once();
        }
        for (Bytes drained = 0, size = 1; size > 0 && drained < MiB; drained += size) {
            size = read_some();
        }
        add_line(partial_);
        int status = 0;
        if (waitpid(child_, &status, WNOHANG) == child_ && status != 0 && output_.failure.empty()) {
            output_.failure = os::describe_wait_status(status);
        }
        return std::move(output_);
    }

private:
    void restart_deadline()
    {
        deadline_ = loop_.after(patience_, [this] {
            output_.failure = fmt::format("made no progress for {:.0f} s", seconds(patience_));
            process_.signal(SIGKILL);
            deadline_ = os::await_killed(loop_, [this] { is_over_ = true; });
        });
    }

    Bytes read_some()
    {
        char block[16 * KiB];
        const ssize_t size = read(pipe_.get(), block, sizeof block);
        if (size == 0) {
            pipe_watch_ = {};
        }
        for (const char letter : std::string_view(block, std::max<ssize_t>(size, 0))) {
            if (letter == '\n') {
                add_line(std::exchange(partial_, ""));
            } else if (partial_.size() < max_line_length) {
                partial_ += letter;
            }
        }
        return size;
    }

    void add_line(const std::string& line)
    {
        std::vector<std::string>& lines = output_.lines;
        if (is_progress_(line)) {
            if (output_.failure.empty()) {
                restart_deadline();
            }
        } else if (!line.empty()) {
            lines.push_back(line.substr(0, max_kept_length));
            if (lines.size() > max_kept_lines) {
                *lines.erase(lines.begin() + max_kept_lines / 2) = "...";
            }
        }
    }

    os::EventLoop loop_;
    pid_t child_;
    os::Process process_;
    os::Descriptor pipe_;
    Duration patience_;
    const std::function<bool(std::string_view)>& is_progress_;
    os::EventLoop::Registration pipe_watch_;
    os::EventLoop::Registration deadline_;
    std::string partial_;
    ChildOutput output_;
    bool is_over_ = false;
};

} // namespace

ChildOutput watch_child(const std::function<pid_t(int)>& start, Duration patience,
                        const std::function<bool(std::string_view)>& is_progress)
{
    try {
        os::Pipe pipe = os::open_pipe();
        if (!pipe.reader) {
            fail_system("cannot make a pipe");
        }
        const pid_t child = start(pipe.writer.get());
        pipe.writer = {};
        return ChildWatch(child, std::move(pipe.reader), patience, is_progress).run();
    } catch (const Error& error) {
        return {fmt::format("could not be run: {}", error.what())};
    }
}

std::string own_program()
{
    return rpc::agent_program(rpc::CallerLocation::agent);
}

} // namespace moor::doctor
