#include "mpiexec/proxy_set.hpp"

#include "mpiexec/env_forwarding.hpp"
#include "os/host.hpp"
#include "os/port_lock.hpp"
#include "os/tcp_socket.hpp"
#include "os/unix_socket.hpp"
#include "util/error.hpp"
#include "util/hostlist.hpp"
#include "util/log.hpp"
#include "util/settings.hpp"
#include "util/strings.hpp"

#include <poll.h>

namespace moor::mpiexec {
namespace {

using rpc::Kind;

// A background job cannot read its terminal, so the read is retried until it is in the foreground.
constexpr auto input_retry_interval = std::chrono::milliseconds(200);

} // namespace

ProxySet::ProxySet(os::EventLoop& loop, OutputMerger& merger, Launch launch,
                   std::function<void(const std::string&)> on_failure)
    : loop_(loop),
      merger_(merger),
      launch_(std::move(launch)),
      on_failure_(std::move(on_failure)),
      timeout_(settings::integer(settings::launch_timeout)),
      listener_(loop, contact_.secret, std::bind_front(&ProxySet::on_connected, this))
{
    for (const Host& host : launch_.hosts) {
        by_name_[host.name] = &proxies_.emplace_back(Proxy{host});
    }
    os::Descriptor sockets[] = {os::listen_in_port_range(launch_.ports),
                                os::listen_abstract(contact_.hub_socket())};
    contact_.port = os::port_of(sockets[0]);
    contact_.addresses = os::own_addresses();
    for (os::Descriptor& socket : sockets) {
        listener_.listen(std::move(socket));
    }
    start_shells();
    restart_deadline();
}

// Ranks inherit the descriptor limit from srun and from the local proxy, so those start before the limit is
// raised.
void ProxySet::start_shells()
{
    const os::Environment& exported = launch_.spec.agent_config.environment;
    if (launch_.by_srun) {
        const auto allocation = slurm::Allocation::from(exported);
        for (const ProxyStep& step :
             plan_proxy_steps(allocation, busy_hosts(), gpus_to_request(allocation))) {
            const RemoteShell& srun =
                start_shell(srun_proxy_command(launch_.program, step), srun_environment(exported), "");
            for (const std::string& host : step.hosts) {
                by_name_.at(host)->shell = &srun;
            }
        }
    }
    for (Proxy& proxy : proxies_) {
        if (proxy.shell == nullptr && proxy.host.is_here) {
            proxy.shell = &start_shell(local_proxy_command(), exported, proxy.host.name);
        }
    }
    os::raise_descriptor_limit();
    for (Proxy& proxy : proxies_) {
        if (proxy.shell == nullptr) {
            proxy.shell = &start_shell(ssh_proxy_command(launch_.program, proxy.host.name),
                                       os::own_environment(), proxy.host.name);
        }
    }
}

const RemoteShell& ProxySet::start_shell(const std::vector<std::string>& command,
                                         const os::Environment& environment, const std::string& host)
{
    if (launch_.is_verbose) {
        report("running " + join(command, " "));
    }
    running_shells_++;
    return shells_.emplace_back(loop_, command, environment,
                                ProxyConfig{contact_, host, launch_.spec.agent_config.nodes},
                                [this](const RemoteShell& ended) {
                                    running_shells_--;
                                    if (!have_all_connected()) {
                                        report_missing(&ended);
                                    }
                                });
}

std::vector<std::string> ProxySet::busy_hosts() const
{
    std::vector<std::string> names;
    for (const Proxy& proxy : proxies_) {
        if (proxy.connection || !proxy.has_connected) {
            names.push_back(proxy.host.name);
        }
    }
    return names;
}

void ProxySet::restart_deadline()
{
    deadline_ = {};
    if (!have_all_connected() && timeout_.count() > 0) {
        deadline_ = loop_.after(timeout_, [this] { report_missing(nullptr); });
    }
}

// Fails the job for the proxies that have not connected: those of the shell that has `ended`, or all of them
// if it is null, which means a timeout.
void ProxySet::report_missing(const RemoteShell* ended)
{
    std::vector<std::string> names;
    const Proxy* first = nullptr;
    for (const Proxy& proxy : proxies_) {
        if (!proxy.has_connected && (ended == nullptr || proxy.shell == ended)) {
            names.push_back(proxy.host.name);
            first = first != nullptr ? first : &proxy;
        }
    }
    if (first == nullptr) {
        return;
    }
    const std::string details = first->shell->describe();
    std::string text = fmt::format(
        "cannot start the job on {}: {}{}", fold_names(names),
        ended != nullptr ? "" : fmt::format("no answer for {} s, and ", timeout_.count()), details);
    if (details.find("| moor: ") == std::string::npos) { // otherwise the proxy has printed its own advice
        const std::string check = local_proxy_command()[0] + " --version";
        text += launch_.by_srun
                    ? fmt::format("\n  try: `srun -N1 -w {} {}`, which must work", first->host.name, check)
                    : fmt::format("\n  try: `ssh {} {}`, which must work with no password or question",
                                  first->host.name, check);
    }
    on_failure_(text +
                (ended != nullptr ? "" : fmt::format("; or a higher {}", settings::launch_timeout.name)));
}

void ProxySet::on_connected(const rpc::Hello& hello, std::unique_ptr<rpc::AsyncConnection> connection)
{
    const auto found = by_name_.find(hello.node_name);
    if (found == by_name_.end() || found->second->has_connected) {
        return;
    }
    Proxy& proxy = *found->second;
    proxy.has_connected = true;
    proxy.connection = std::move(connection);
    proxy.connection->set_handlers({[this, &proxy](const rpc::Frame& next) { on_proxy_message(proxy, next); },
                                    [this, &proxy](const std::string&) {
                                        disconnect(proxy);
                                        on_failure_(
                                            fmt::format("mpiexec has lost {}, so the job has been ended\n"
                                                        "  likely cause: the job was cancelled, the host has "
                                                        "failed, or `mpiexec --proxy` was killed there",
                                                        proxy.host.name));
                                    }});
    proxy.connection->send(Kind::admitted);
    connected_++;
    ever_connected_++;
    restart_deadline();
    if (have_all_connected()) {
        send_job_spec();
    }
}

void ProxySet::send_job_spec()
{
    listener_.close();
    rpc::AgentConfig& config = launch_.spec.agent_config;
    for (Proxy& proxy : proxies_) {
        config.node_name = proxy.host.name;
        config.ranks = proxy.host.ranks;
        config.socket = config.hub_contact.agent_socket(config.ranks.front());
        if (proxy.connection) {
            proxy.connection->send(launch_.spec);
        }
    }
    forward_input();
}

void ProxySet::on_proxy_message(Proxy& proxy, const rpc::Frame& frame)
{
    if (frame.kind == Kind::output) {
        merger_.print(&proxy.host - launch_.hosts.data(), frame.as<Output>());
        if (merger_.has_room()) {
            proxy.connection->send(Kind::credit);
        } else {
            proxy.unacknowledged++;
        }
    } else if (frame.kind == Kind::credit) {
        forward_input();
    } else if (frame.kind == Kind::warning && !std::exchange(has_warned_, true)) {
        report(frame.as<rpc::Warning>().text);
    } else if (frame.kind == Kind::proxy_exit) {
        disconnect(proxy);
        if (const std::string error = frame.as<ProxyExit>().error; !error.empty()) {
            on_failure_(error);
        }
    }
}

void ProxySet::disconnect(Proxy& proxy)
{
    connected_ -= proxy.connection ? 1 : 0;
    proxy.connection.reset();
}

void ProxySet::forward_input()
{
    input_watch_ = {};
    rpc::AsyncConnection* connection = proxies_.front().connection.get();
    pollfd ready = {STDIN_FILENO, POLLIN, 0};
    if (connection == nullptr) {
        return;
    }
    if (poll(&ready, 1, 0) == 0) { // a regular file, which epoll rejects, is always ready
        input_watch_ = loop_.watch(STDIN_FILENO, [this] { forward_input(); });
        return;
    }
    char text[64 * KiB];
    const ssize_t size = read(STDIN_FILENO, text, sizeof text);
    if (size < 0 && (errno == EAGAIN || (errno == EIO && isatty(STDIN_FILENO) == 1))) {
        input_watch_ = loop_.after(input_retry_interval, [this] { forward_input(); });
    } else {
        connection->send(Input{{text, size > 0 ? static_cast<std::size_t>(size) : 0}});
    }
}

void ProxySet::forward_signal(const TerminalSignal& signal)
{
    for (Proxy& proxy : proxies_) {
        if (proxy.connection) {
            proxy.connection->send(signal);
        }
    }
}

void ProxySet::resume()
{
    for (Proxy& proxy : proxies_) {
        for (; proxy.connection && proxy.unacknowledged > 0; proxy.unacknowledged--) {
            proxy.connection->send(Kind::credit);
        }
    }
}

void ProxySet::cancel()
{
    deadline_ = {};
    listener_.close();
    for (Proxy& proxy : proxies_) {
        disconnect(proxy);
    }
    for (const RemoteShell& shell : shells_) {
        shell.cancel();
    }
}

} // namespace moor::mpiexec
