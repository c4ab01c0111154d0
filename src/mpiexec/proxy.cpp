#include "mpiexec/proxy.hpp"

#include "mpiexec/env_forwarding.hpp"
#include "mpiexec/local_job.hpp"
#include "os/host.hpp"
#include "rpc/hub_connection.hpp"
#include "rpc/rank_env.hpp"
#include "slurm/allocation.hpp"
#include "util/error.hpp"
#include "util/parse_values.hpp"

#include <fcntl.h>

#include <csignal>
#include <cstdio>
#include <cstring>

namespace moor::mpiexec {
namespace {

using rpc::Kind;

constexpr int max_unacknowledged_outputs = 4;

ProxyConfig read_proxy_config()
{
    std::string line;
    for (int character = 0; (character = std::getchar()) != EOF && character != '\n';) {
        line += static_cast<char>(character);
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

class Proxy {
public:
    explicit Proxy(ProxyConfig proxy_config)
        : by_srun_(proxy_config.host.empty()), dial_config_(as_agent_config(std::move(proxy_config)))
    {
    }

    void serve()
    {
        while (!connection_error_) {
            try {
                loop_.run_once();
            } catch (const std::exception& error) {
                local_job_.reset();
                connection_.send(ProxyExit{error.what()});
            }
        }
        if (!has_spec_) {
            fail("{}", *connection_error_);
        }
    }

private:
    // A proxy connects to mpiexec in the same way as an agent connects to its hub.
    static rpc::AgentConfig as_agent_config(ProxyConfig proxy_config)
    {
        os::drop_own_addresses(proxy_config.contact.addresses);
        const std::string node = slurm::Allocation::from(os::own_environment()).node_name;
        return {proxy_config.contact, "", proxy_config.host.empty() ? node : proxy_config.host, {}, 0,
                proxy_config.hosts};
    }

    void on_message(const rpc::Frame& frame);
    void start_job(JobSpec spec);
    void write_input();

    bool by_srun_;
    rpc::AgentConfig dial_config_;
    os::EventLoop loop_;
    rpc::HubConnection connection_{loop_,
                                   dial_config_,
                                   {[this](const rpc::Frame& frame) { on_message(frame); },
                                    [this](const std::string& message) { connection_error_ = message; }}};
    std::optional<std::string> connection_error_;
    bool has_spec_ = false;
    std::optional<LocalJob> local_job_;
    int unacknowledged_ = 0;

    os::Descriptor input_;
    std::string unwritten_;
    os::EventLoop::Registration input_watch_;
};

void Proxy::on_message(const rpc::Frame& frame)
{
    if (frame.kind == Kind::job_spec) {
        has_spec_ = true;
        start_job(frame.as<JobSpec>());
    } else if (frame.kind == Kind::credit && local_job_) {
        unacknowledged_--;
        local_job_->resume();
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

void Proxy::start_job(JobSpec spec)
{
    rpc::AgentConfig& config = spec.agent_config;
    const os::Environment own = os::own_environment();
    config.environment = merge_exports(own, config.environment, by_srun_);
    os::set_variables(config.environment, spec.settings);
    if (by_srun_ && config.spawn_info.spawn_id != 0) { // a child job stays on its parent's network
        config.network_options.plugstack_arguments = rpc::own_network_options().plugstack_arguments;
    } else if (by_srun_) {
        // The plugin passes the site's defaults and the --moor- options in the rank environment.
        config.network_options = rpc::own_network_options();
    }
    os::drop_own_addresses(config.hub_contact.addresses);

    const auto starts_here = [](const rpc::Program& program) { return !program.folder.starts_with('/'); };
    if (chdir(spec.folder.c_str()) != 0 && std::ranges::any_of(config.command.programs, starts_here)) {
        const std::string reason = std::strerror(errno);
        const std::string instead = working_folder();
        os::set_variable(config.environment, "PWD", instead);
        connection_.send(rpc::Warning{fmt::format("{} cannot enter {} ({}), so its ranks start in {}",
                                                  config.node_name, spec.folder, reason, instead)});
    }

    auto [read_end, write_end] = open_pipe();
    input_ = std::move(write_end);
    fcntl(input_.get(), F_SETFL, O_NONBLOCK);
    local_job_.emplace(
        loop_, config, read_end.get(),
        LocalJob::Handlers{[this](const Output& output) {
                               unacknowledged_++;
                               connection_.send(output);
                           },
                           [this] { return unacknowledged_ < max_unacknowledged_outputs; },
                           [this](const std::string& error) { connection_.send(ProxyExit{error}); }});
}

void Proxy::write_input()
{
    input_watch_ = {};
    const ssize_t size = write(input_.get(), unwritten_.data(), unwritten_.size());
    if (size < 0 && errno != EAGAIN) {
        return; // rank 0 has closed its standard input
    }
    if (unwritten_.erase(0, std::max<ssize_t>(0, size)).empty()) {
        connection_.send(Kind::credit);
    } else {
        input_watch_ = loop_.watch(
            input_.get(), [this] { write_input(); }, os::EventLoop::Ready::to_write);
    }
}

} // namespace

// The proxy blocks all signals. It shares its process group with the ranks, and the job's signals are for
// them.
void run_proxy()
{
    const ProxyConfig proxy_config = read_proxy_config();
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, nullptr);
    setpgid(0, 0);
    Proxy(proxy_config).serve();
}

} // namespace moor::mpiexec
