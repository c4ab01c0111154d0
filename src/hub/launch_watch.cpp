#include "hub/launch_watch.hpp"

#include "os/mapping.hpp"
#include "rpc/hub_connection.hpp"
#include "util/error.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

namespace moor::hub {
namespace {

using namespace std::chrono_literals;

// Each question goes to the controller and to every node of the step, so they become rarer.
constexpr Duration first_interval = 1s;
constexpr Duration max_interval = 16s;

// In case sstat never tells. The ranks that already wait in PMIx's fence give up after 300 s.
constexpr Duration launch_timeout = 270s;

} // namespace

LaunchWatch::LaunchWatch(os::EventLoop& loop, const std::string& sstat, const rpc::Hello& hello,
                         std::function<void()> on_agents_lost)
    : loop_(loop),
      command_{sstat, "--noheader", "--parsable2", "--pidformat", "--jobs=" + hello.slurm_steps},
      nodes_(hello.nodes),
      on_agents_lost_(std::move(on_agents_lost)),
      interval_(first_interval),
      next_(loop.after(interval_, [this] { ask(); })),
      deadline_(loop.after(launch_timeout, on_agents_lost_))
{
}

LaunchWatch::~LaunchWatch()
{
    sstat_.signal(SIGKILL);
}

void LaunchWatch::ask()
{
    try {
        output_ = os::create_memfd(0);
        sstat_ =
            os::Process(os::start_child({command_, os::own_environment(), {-1, output_.get(), -1}, true}));
        next_ = loop_.watch(sstat_.descriptor(), [this] { on_answer(); });
    } catch (const Error&) { // there is no sstat, which leaves the deadline
    }
}

// sstat prints a line for each node, or none at all.
void LaunchWatch::on_answer()
{
    waitpid(sstat_.id(), nullptr, 0);
    const std::string lines = os::read_memfd(output_);
    const bool is_launched =
        !lines.empty() && std::cmp_greater_equal(std::ranges::count(lines, '\n'), nodes_);
    interval_ = std::min(2 * interval_, max_interval);
    next_ = is_launched ? loop_.after(rpc::dialling_timeout(nodes_, true), on_agents_lost_)
                        : loop_.after(interval_, [this] { ask(); });
}

} // namespace moor::hub
