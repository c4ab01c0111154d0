#include "mpiexec/proxy.hpp"

#include "mpiexec/exports.hpp"
#include "mpiexec/local_job.hpp"
#include "os/host.hpp"
#include "rpc/hub_connection.hpp"
#include "rpc/rank_env.hpp"
#include "slurm/allocation.hpp"
#include "util/error.hpp"
#include "util/text.hpp"

#include <fcntl.h>

#include <csignal>
#include <cstdio>
#include <cstring>

namespace moor::mpiexec {
namespace {

using rpc::Kind;

constexpr int most_unanswered_outputs = 4;

ProxyConfig read_summons()
{
    std::string line;
    for (int letter = 0; (letter = std::getchar()) != EOF && letter != '\n';) {
        line += static_cast<char>(letter);
    }
    try {
        return decode<ProxyConfig>(rpc::from_versioned_hex(trim(line)));
    } catch (const Error& error) {
        fail("{} cannot read what mpiexec sent: {}\n"
             "  try: the same release of Moor on every host, and a login script that leaves standard input "
             "alone",
             os::own_host_name(), error.what());
    }
}

class Warden {
public:
    explicit Warden(ProxyConfig summons)
        : by_srun_(summons.host.empty()), caller_(introduce(std::move(summons)))
    {
    }

    void serve()
    {
        while (!loss_) {
            try {
                loop_.run_once();
            } catch (const std::exception& error) {
                outpost_.reset();
                line_.send(ProxyExit{error.what()});
            }
        }
        if (!has_orders_) {
            fail("{}", *loss_);
        }
    }

private:
    // A warden dials mpiexec as an agent dials its hub.
    static rpc::AgentConfig introduce(ProxyConfig summons)
    {
        os::drop_own_addresses(summons.door.addresses);
        const std::string node = slurm::Allocation::from(os::own_environment()).node_name;
        return {summons.door, "", summons.host.empty() ? node : summons.host, {}, 0, summons.hosts};
    }

    void hear(const rpc::Frame& frame);
    void obey(JobSpec orders);
    void write_input();

    bool by_srun_;
    rpc::AgentConfig caller_;
    os::EventLoop loop_;
    rpc::HubConnection line_{loop_,
                             caller_,
                             {[this](const rpc::Frame& frame) { hear(frame); },
                              [this](const std::string& what_happened) { loss_ = what_happened; }}};
    std::optional<std::string> loss_;
    bool has_orders_ = false;
    std::optional<LocalJob> outpost_;
    int unanswered_ = 0;

    os::Descriptor input_;
    std::string unwritten_;
    os::EventLoop::Registration input_watch_;
};

void Warden::hear(const rpc::Frame& frame)
{
    if (frame.kind == Kind::job_spec) {
        has_orders_ = true;
        obey(frame.as<JobSpec>());
    } else if (frame.kind == Kind::credit && outpost_) {
        unanswered_--;
        outpost_->resume();
    } else if (frame.kind == Kind::terminal_signal) {
        kill(0, frame.as<TerminalSignal>().signal);
    } else if (frame.kind == Kind::input) {
        unwritten_ = frame.as<Input>().text;
        if (unwritten_.empty()) {
            input_ = {};
        } else {
            write_input();
        }
    }
}

void Warden::obey(JobSpec orders)
{
    rpc::AgentConfig& brief = orders.brief;
    const os::Environment own = os::own_environment();
    brief.environment = merge_exports(own, brief.environment, by_srun_);
    os::set_variables(brief.environment, orders.settings);
    if (by_srun_ && brief.spawn_info.spawn_id != 0) { // a spawned job keeps to its parent's network
        brief.network_options.plugstack_arguments = rpc::own_network_options().plugstack_arguments;
    } else if (by_srun_) { // with the plugin, the site's defaults and the --moor- options come in a ticket
        brief.network_options = rpc::own_network_options();
    }
    os::drop_own_addresses(brief.hub_contact.addresses);

    const auto starts_here = [](const rpc::Program& program) { return !program.folder.starts_with('/'); };
    if (chdir(orders.folder.c_str()) != 0 && std::ranges::any_of(brief.command.programs, starts_here)) {
        const std::string reason = std::strerror(errno);
        const std::string instead = working_folder();
        os::set_variable(brief.environment, "PWD", instead);
        line_.send(rpc::Warning{fmt::format("{} cannot enter {} ({}), so its ranks start in {}",
                                            brief.node_name, orders.folder, reason, instead)});
    }

    auto [tasks_end, own_end] = open_pipe();
    input_ = std::move(own_end);
    fcntl(input_.get(), F_SETFL, O_NONBLOCK);
    outpost_.emplace(
        loop_, brief, tasks_end.get(),
        LocalJob::Handlers{[this](const Output& output) {
                               unanswered_++;
                               line_.send(output);
                           },
                           [this] { return unanswered_ < most_unanswered_outputs; },
                           [this](const std::string& trouble) { line_.send(ProxyExit{trouble}); }});
}

void Warden::write_input()
{
    input_watch_ = {};
    const ssize_t size = write(input_.get(), unwritten_.data(), unwritten_.size());
    if (size < 0 && errno != EAGAIN) {
        return; // nobody reads it any more
    }
    if (unwritten_.erase(0, std::max<ssize_t>(0, size)).empty()) {
        line_.send(Kind::credit);
    } else {
        input_watch_ = loop_.watch(
            input_.get(), [this] { write_input(); }, os::EventLoop::Ready::to_write);
    }
}

} // namespace

// The job's signals are for its ranks, which share this process's group.
void run_warden()
{
    const ProxyConfig summons = read_summons();
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, nullptr);
    setpgid(0, 0);
    Warden(summons).serve();
}

} // namespace moor::mpiexec
