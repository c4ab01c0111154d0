#include "cmd/child_output.hpp"

#include "os/process.hpp"
#include "util/clock.hpp"
#include "util/error.hpp"
#include "util/strings.hpp"
#include "util/unicode.hpp"

#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

namespace moor::cmd {
namespace {

// Kills the child unless it has been reaped.
class OwnedChild {
public:
    explicit OwnedChild(pid_t id) : id_(id), process_(id) {}
    OwnedChild(const OwnedChild&) = delete;

    ~OwnedChild()
    {
        if (id_ != 0) {
            process_.signal(SIGKILL);
            waitpid(id_, nullptr, WNOHANG);
        }
    }

    int descriptor() const { return process_.descriptor(); }

    int reap()
    {
        int wait_status = 0;
        waitpid(std::exchange(id_, 0), &wait_status, 0);
        return wait_status;
    }

private:
    pid_t id_;
    os::Process process_;
};

} // namespace

int run_child(const ChildCommand& command, const std::function<void(std::string_view)>& on_output)
{
    os::Pipe output = os::open_pipe();
    os::Pipe errors = os::open_pipe();
    if (!output.reader || !errors.reader) {
        fail_system("cannot open a pipe (see ulimit -n)");
    }
    std::vector<std::string> words = {"/usr/bin/env"};
    words.insert(words.end(), command.words.begin(), command.words.end());
    OwnedChild child(
        os::start_child({words, command.environment, {-1, output.writer.get(), errors.writer.get()}}));
    output.writer = {};
    errors.writer = {};

    // Each is set to -1 once it has ended.
    std::array<pollfd, 3> watched = {{{output.reader.get(), POLLIN, 0},
                                      {errors.reader.get(), POLLIN, 0},
                                      {child.descriptor(), POLLIN, 0}}};
    const Instant deadline = Clock::now() + command.timeout;
    std::vector<char> block(std::size_t{1} << 16);
    while (std::ranges::any_of(watched, [](const pollfd& one) { return one.fd >= 0; })) {
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
        if (left <= 0) {
            fail("`{}` has not finished in {} s\n  try: run it by itself, to see what it waits for",
                 join(command.words, " "), command.timeout.count());
        }
        if (poll(watched.data(), watched.size(), static_cast<int>(left)) <= 0) {
            continue;
        }
        for (pollfd& one : watched) {
            if (one.revents == 0) {
                continue;
            }
            const ssize_t size = one.fd == child.descriptor() ? 0 : read(one.fd, block.data(), block.size());
            if (size <= 0) {
                one.fd = -1;
            } else if (one.fd == output.reader.get()) {
                on_output({block.data(), static_cast<std::size_t>(size)});
            } else {
                fmt::print(stderr, "{}", printable_lines({block.data(), static_cast<std::size_t>(size)}));
            }
        }
    }
    return child.reap();
}

std::string printable_lines(std::string_view text)
{
    std::string shown;
    for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos;
         text.remove_prefix(end + 1)) {
        shown += printable(text.substr(0, end)) + '\n';
    }
    return shown + printable(text);
}

} // namespace moor::cmd
