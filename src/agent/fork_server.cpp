#include "agent/fork_server.hpp"

#include "os/affinity.hpp"
#include "os/unix_socket.hpp"

#include <fcntl.h>

#include <csignal>

namespace moor::agent {
namespace {

// The usual cause is that the rank has died or aborted. The job should end with that message.
constexpr auto loss_report_delay = std::chrono::milliseconds(1500);

} // namespace

ForkServer::Child::Child(std::shared_ptr<ForkServer> server, ExitHandler on_exit)
    : server_(std::move(server)), id_(++server_->last_id_), on_exit_(std::move(on_exit))
{
    server_->children_[id_] = this;
}

ForkServer::Child::~Child()
{
    server_->children_.erase(id_);
}

void ForkServer::Child::kill()
{
    if (process_) {
        process_.signal(SIGKILL);
    } else {
        server_->to_kill_.insert(id_);
    }
}

ForkServer::ForkServer(os::EventLoop& loop, pid_t rank, int run,
                       const std::function<void(const os::Descriptor&)>& start_process)
    : loop_(loop), run_(run), is_in_container_(!os::sees_same_files(rank))
{
    auto [ours, theirs] = os::socket_pair();
    start_process(theirs);
    connection_.emplace(loop, rpc::Connection(std::move(ours)),
                        rpc::AsyncConnection::Handlers{std::bind_front(&ForkServer::receive, this),
                                                       [this](const std::string&) { stop(); }});
}

std::unique_ptr<ForkServer::Child> ForkServer::start(const rpc::Daemon& daemon, ExitHandler on_exit)
{
    auto child = std::make_unique<Child>(shared_from_this(), std::move(on_exit));
    if (!connection_) {
        report_loss_later();
        return child;
    }
    rpc::StartDaemon request = {child->id_, daemon.role, daemon.environment, {}, os::own_cpus()};
    for (const int descriptor : daemon.descriptors) {
        const os::Descriptor copy(fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
        request.is_passed.push_back(copy ? 1 : 0);
        if (copy) {
            connection_->send(rpc::Kind::daemon_descriptor, copy);
        }
    }
    connection_->send(request);
    return child;
}

void ForkServer::stop()
{
    connection_.reset();
    report_loss_later();
}

void ForkServer::receive(const rpc::Frame& frame)
{
    if (frame.kind == rpc::Kind::daemon_ended) {
        end_child(frame.as<rpc::DaemonEnded>());
    } else if (frame.kind == rpc::Kind::daemon_started) {
        const std::uint64_t id = frame.as<rpc::DaemonStarted>().id;
        os::Process process(connection_->take_file());
        if (to_kill_.erase(id) != 0) {
            process.signal(SIGKILL);
        }
        if (const auto child = children_.find(id); child != children_.end()) {
            child->second->process_ = std::move(process);
        }
    }
}

void ForkServer::end_child(const rpc::DaemonEnded& end)
{
    const auto keep_alive = shared_from_this();
    if (const auto child = children_.extract(end.id)) {
        const ExitHandler on_exit = std::move(child.mapped()->on_exit_);
        on_exit(end);
    }
}

void ForkServer::report_loss_later()
{
    loss_timer_ = loop_.after(loss_report_delay, [this] {
        const auto keep_alive = shared_from_this();
        const std::uint64_t last_id = last_id_; // a handler may start another
        while (!children_.empty() && children_.begin()->first <= last_id) {
            end_child({children_.begin()->first, 0,
                       "the process that runs Moor's helpers for the ranks has gone\n"
                       "  likely cause: it was killed, or the container of the node's first rank has ended"});
        }
    });
}

} // namespace moor::agent
