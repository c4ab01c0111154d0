#include "mpiexec/proxy_set.hpp"

#include "mpiexec/exports.hpp"
#include "os/host.hpp"
#include "os/tcp_socket.hpp"
#include "os/unix_socket.hpp"
#include "rpc/daemons.hpp"
#include "util/error.hpp"
#include "util/hostlist.hpp"
#include "util/log.hpp"
#include "util/settings.hpp"
#include "util/strings.hpp"

#include <poll.h>

namespace moor::mpiexec {
namespace {

using rpc::Kind;

// A job in the background cannot read its terminal, until it is brought to the foreground.
constexpr auto time_between_reads = std::chrono::milliseconds(200);

} // namespace

ProxySet::ProxySet(os::EventLoop& loop, OutputMerger& printer, Voyage voyage,
                   std::function<void(const std::string&)> failed)
    : loop_(loop),
      printer_(printer),
      voyage_(std::move(voyage)),
      failed_(std::move(failed)),
      patience_(settings::integer(settings::launch_timeout)),
      gate_(loop, door_.secret, std::bind_front(&ProxySet::admit, this))
{
    for (const Host& host : voyage_.hosts) {
        by_name_[host.name] = &wardens_.emplace_back(Proxy{host});
    }
    os::Descriptor sockets[] = {rpc::listen_in_port_range(voyage_.ports),
                                os::listen_abstract(door_.hub_socket())};
    door_.port = os::port_of(sockets[0]);
    door_.addresses = os::own_addresses();
    for (os::Descriptor& socket : sockets) {
        gate_.listen(std::move(socket));
    }
    send_couriers();
    await_next();
}

// Ranks inherit the limit on descriptors from srun and from the warden here, so those start before it rises.
void ProxySet::send_couriers()
{
    const os::Environment& exported = voyage_.orders.brief.environment;
    if (voyage_.by_srun) {
        const auto allocation = slurm::Allocation::from(exported);
        for (const ProxyStep& step :
             plan_warden_steps(allocation, busy_hosts(), gpus_to_ask_for(allocation))) {
            const RemoteShell& srun =
                send_courier(wardens_by_srun(voyage_.program, step), for_srun(exported), "");
            for (const std::string& host : step.hosts) {
                by_name_.at(host)->courier = &srun;
            }
        }
    }
    for (Proxy& warden : wardens_) {
        if (warden.courier == nullptr && warden.host.is_here) {
            warden.courier = &send_courier(warden_here(), exported, warden.host.name);
        }
    }
    os::raise_descriptor_limit();
    for (Proxy& warden : wardens_) {
        if (warden.courier == nullptr) {
            warden.courier = &send_courier(warden_by_ssh(voyage_.program, warden.host.name),
                                           os::own_environment(), warden.host.name);
        }
    }
}

const RemoteShell& ProxySet::send_courier(const std::vector<std::string>& command,
                                          const os::Environment& environment, const std::string& host)
{
    if (voyage_.is_verbose) {
        report("running " + join(command, " "));
    }
    travelling_++;
    return couriers_.emplace_back(loop_, command, environment,
                                  ProxyConfig{door_, host, voyage_.orders.brief.nodes},
                                  [this](const RemoteShell& ended) {
                                      travelling_--;
                                      if (!has_gathered()) {
                                          report_absent(&ended);
                                      }
                                  });
}

std::vector<std::string> ProxySet::busy_hosts() const
{
    std::vector<std::string> names;
    for (const Proxy& warden : wardens_) {
        if (warden.line || !warden.has_arrived) {
            names.push_back(warden.host.name);
        }
    }
    return names;
}

void ProxySet::await_next()
{
    deadline_ = {};
    if (!has_gathered() && patience_.count() > 0) {
        deadline_ = loop_.after(patience_, [this] { report_absent(nullptr); });
    }
}

// Of one courier that has ended, or else of all.
void ProxySet::report_absent(const RemoteShell* ended)
{
    std::vector<std::string> names;
    const Proxy* first = nullptr;
    for (const Proxy& warden : wardens_) {
        if (!warden.has_arrived && (ended == nullptr || warden.courier == ended)) {
            names.push_back(warden.host.name);
            first = first != nullptr ? first : &warden;
        }
    }
    if (first == nullptr) {
        return;
    }
    const std::string account = first->courier->account();
    std::string text = fmt::format(
        "cannot start the job on {}: {}{}", fold_names(names),
        ended != nullptr ? "" : fmt::format("no answer for {} s, and ", patience_.count()), account);
    if (account.find("| moor: ") == std::string::npos) { // otherwise the warden has said what to try
        const std::string check = warden_here()[0] + " --version";
        text += voyage_.by_srun
                    ? fmt::format("\n  try: `srun -N1 -w {} {}`, which must work", first->host.name, check)
                    : fmt::format("\n  try: `ssh {} {}`, which must work with no password or question",
                                  first->host.name, check);
    }
    failed_(text + (ended != nullptr ? "" : fmt::format("; or a higher {}", settings::launch_timeout.name)));
}

void ProxySet::admit(const rpc::Hello& hello, std::unique_ptr<rpc::AsyncConnection> line)
{
    const auto found = by_name_.find(hello.node_name);
    if (found == by_name_.end() || found->second->has_arrived) {
        return;
    }
    Proxy& warden = *found->second;
    warden.has_arrived = true;
    warden.line = std::move(line);
    warden.line->set_handlers({[this, &warden](const rpc::Frame& next) { hear(warden, next); },
                               [this, &warden](const std::string&) {
                                   hang_up(warden);
                                   failed_(fmt::format("mpiexec has lost {}, so the job has been ended\n"
                                                       "  likely cause: the job was cancelled, the host has "
                                                       "failed, or `mpiexec --warden` was killed there",
                                                       warden.host.name));
                               }});
    warden.line->send(Kind::admitted);
    connected_++;
    arrivals_++;
    await_next();
    if (has_gathered()) {
        give_orders();
    }
}

void ProxySet::give_orders()
{
    gate_.close();
    rpc::AgentConfig& brief = voyage_.orders.brief;
    for (Proxy& warden : wardens_) {
        brief.node_name = warden.host.name;
        brief.ranks = warden.host.ranks;
        brief.socket = brief.hub_contact.agent_socket(brief.ranks.front());
        if (warden.line) {
            warden.line->send(voyage_.orders);
        }
    }
    feed_input();
}

void ProxySet::hear(Proxy& warden, const rpc::Frame& frame)
{
    if (frame.kind == Kind::output) {
        printer_.print(&warden.host - voyage_.hosts.data(), frame.as<Output>());
        if (printer_.has_room()) {
            warden.line->send(Kind::credit);
        } else {
            warden.unanswered++;
        }
    } else if (frame.kind == Kind::credit) {
        feed_input();
    } else if (frame.kind == Kind::warning && !std::exchange(has_given_notice_, true)) {
        report(frame.as<rpc::Warning>().text);
    } else if (frame.kind == Kind::proxy_exit) {
        hang_up(warden);
        if (const std::string trouble = frame.as<ProxyExit>().trouble; !trouble.empty()) {
            failed_(trouble);
        }
    }
}

void ProxySet::hang_up(Proxy& warden)
{
    connected_ -= warden.line ? 1 : 0;
    warden.line.reset();
}

void ProxySet::feed_input()
{
    input_watch_ = {};
    rpc::AsyncConnection* line = wardens_.front().line.get();
    pollfd ready = {STDIN_FILENO, POLLIN, 0};
    if (line == nullptr) {
        return;
    }
    if (poll(&ready, 1, 0) == 0) { // never so for a file, which cannot be watched
        input_watch_ = loop_.watch(STDIN_FILENO, [this] { feed_input(); });
        return;
    }
    char text[64 * KiB];
    const ssize_t size = read(STDIN_FILENO, text, sizeof text);
    if (size < 0 && (errno == EAGAIN || (errno == EIO && isatty(STDIN_FILENO) == 1))) {
        input_watch_ = loop_.after(time_between_reads, [this] { feed_input(); });
    } else {
        line->send(Input{{text, size > 0 ? static_cast<std::size_t>(size) : 0}});
    }
}

void ProxySet::pass_on(const TerminalSignal& keystroke)
{
    for (Proxy& warden : wardens_) {
        if (warden.line) {
            warden.line->send(keystroke);
        }
    }
}

void ProxySet::resume()
{
    for (Proxy& warden : wardens_) {
        for (; warden.line && warden.unanswered > 0; warden.unanswered--) {
            warden.line->send(Kind::credit);
        }
    }
}

void ProxySet::recall()
{
    deadline_ = {};
    gate_.close();
    for (Proxy& warden : wardens_) {
        hang_up(warden);
    }
    for (const RemoteShell& courier : couriers_) {
        courier.recall();
    }
}

} // namespace moor::mpiexec
