// Child processes, threads, affinity and resource limits.
#include "os/process.hpp"

#include "os/affinity.hpp"
#include "os/thread.hpp"
#include "os/unix_socket.hpp"
#include "testsuite/unit/unit.hpp"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

using namespace moor;
using namespace moor::os;

namespace {

int await_exit_status(pid_t child)
{
    int wait_status = 0;
    EXPECT(child > 0 && waitpid(child, &wait_status, 0) == child);
    return exit_status_of(wait_status);
}

bool holds_in_child(const ChildSetup& setup, const std::function<bool()>& condition)
{
    return await_exit_status(fork_and_exec(setup, [&] { _exit(condition() ? 0 : 1); })) == 0;
}

bool is_blocked(int number)
{
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, nullptr, &mask);
    return sigismember(&mask, number) == 1;
}

} // namespace

TEST(a_child_whose_exec_returns_exits_with_127)
{
    EXPECT(await_exit_status(fork_and_exec({}, [] {})) == 127);
}

TEST(a_child_has_the_signal_mask_that_was_asked_for_and_the_parent_keeps_its_own)
{
    EXPECT(holds_in_child({.blocks_signals = true}, [] { return is_blocked(SIGUSR1); }));
    EXPECT(!is_blocked(SIGUSR1));
    const BlockedSignals blocked;
    EXPECT(holds_in_child({}, [] { return !is_blocked(SIGUSR1); }));
    EXPECT(is_blocked(SIGUSR1));
}

TEST(a_child_gets_its_session_death_signal_cpus_and_limits)
{
    const CpuSet one_cpu = CpuSet::of({own_cpus().list().back()});
    const ChildSetup setup = {.starts_session = true,
                              .parent_death_signal = SIGTERM,
                              .cpus = one_cpu,
                              .limits = {{RLIMIT_NOFILE, 100, own_limit(RLIMIT_NOFILE).hard}}};
    EXPECT(holds_in_child(setup, [&] {
        int death_signal = 0;
        prctl(PR_GET_PDEATHSIG, &death_signal);
        return getsid(0) == getpid() && death_signal == SIGTERM && own_cpus() == one_cpu &&
               own_limit(RLIMIT_NOFILE).soft == 100;
    }));
}

TEST(a_child_reads_and_writes_the_streams_that_it_was_given)
{
    const auto ends = socket_pair();
    EXPECT(holds_in_child({.streams = {ChildSetup::null_input, ends.first.get(), ChildSetup::inherit}}, [] {
        char letter = 0;
        return read(STDIN_FILENO, &letter, 1) == 0 && write(STDOUT_FILENO, "x", 1) == 1;
    }));
    char letter = 0;
    EXPECT(read(ends.second.get(), &letter, 1) == 1 && letter == 'x');
}

TEST(a_detached_helper_runs_and_is_not_a_child)
{
    auto ends = socket_pair();
    start_detached({{"/bin/sh", "-c", "printf $LETTER"}, {"LETTER=y"}, {-1, ends.first.get(), -1}});
    ends.first = {};
    char letter = 0;
    EXPECT(read(ends.second.get(), &letter, 1) == 1 && letter == 'y');
    EXPECT(!has_children());
}

TEST(the_state_and_the_parent_of_a_process_are_read_whatever_its_name)
{
    const pid_t child = fork_and_exec({.parent_death_signal = SIGKILL}, [] {
        prctl(PR_SET_NAME, "a) R 7 (b");
        raise(SIGSTOP);
    });
    EXPECT(waitpid(child, nullptr, WUNTRACED) == child);
    EXPECT(is_stopped(child) && parent_of(child) == getpid() && !is_stopped(getpid()));
    Process(child).signal(SIGKILL);
    EXPECT(await_exit_status(child) == 128 + SIGKILL);
    EXPECT(!is_stopped(child) && parent_of(child) == 0);
}

TEST(a_background_thread_has_its_name_and_receives_no_signals)
{
    bool had_signals_blocked = false;
    std::jthread thread = start_thread("moor-test", "is tested", [&](const std::stop_token& stop) {
        had_signals_blocked = is_blocked(SIGINT);
        while (!stop.stop_requested()) {
            std::this_thread::yield();
        }
    });
    char name[16] = {};
    pthread_getname_np(thread.native_handle(), name, sizeof name);
    thread.request_stop();
    thread.join();
    EXPECT(std::string(name) == "moor-test" && had_signals_blocked && !is_blocked(SIGINT));
}

TEST(the_descriptor_limit_is_raised_only_if_it_is_below_the_need)
{
    const ResourceLimit before = own_limit(RLIMIT_NOFILE);
    EXPECT(holds_in_child({.limits = {{RLIMIT_NOFILE, 100, before.hard}}}, [&] {
        return raise_descriptor_limit(100) == 100 && raise_descriptor_limit(101) == before.hard &&
               own_limit(RLIMIT_NOFILE).soft == before.hard;
    }));
}
