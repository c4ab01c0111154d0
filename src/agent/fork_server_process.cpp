#include "agent/fork_server_process.hpp"

#include "agent/children.hpp"
#include "os/affinity.hpp"
#include "rpc/async_connection.hpp"
#include "rpc/daemons.hpp"
#include "rpc/fork_server_messages.hpp"
#include "util/error.hpp"

#include <sys/prctl.h>

namespace moor::agent {
namespace {

class ForkServerProcess {
public:
    void serve()
    {
        while (is_needed_) {
            loop_.run_once();
        }
    }

private:
    void receive(const rpc::Frame& frame)
    {
        if (frame.kind != rpc::Kind::start_daemon) {
            return;
        }
        const auto request = frame.as<rpc::StartDaemon>();
        try {
            start(request);
        } catch (const Error& error) {
            agent_.send(rpc::DaemonEnded{request.id, 0, error.what()});
        }
    }

    void start(const rpc::StartDaemon& request)
    {
        rpc::Daemon daemon = {request.role, request.environment, {}};
        std::vector<os::Descriptor> passed;
        for (const bool is_passed : request.is_passed) {
            daemon.descriptors.push_back(is_passed ? passed.emplace_back(agent_.take_file()).get() : -1);
        }
        os::HelperProgram program = rpc::program_of(daemon, rpc::CallerLocation::agent);
        program.dies_with_parent = true;
        os::bind_to_cpus(request.cpus);
        const pid_t child = os::start_child(program);
        exit_watches_[request.id] = children_.await(child, [this, id = request.id](int wait_status) {
            agent_.send(rpc::DaemonEnded{id, wait_status});
            exit_watches_.erase(id);
        });
        agent_.send(rpc::DaemonStarted{request.id}, os::Process(child).pidfd());
    }

    os::EventLoop loop_;
    Children children_{loop_};
    std::map<std::uint64_t, os::EventLoop::Registration> exit_watches_;
    bool is_needed_ = true;
    rpc::AsyncConnection agent_{loop_,
                                rpc::Connection(os::Descriptor(rpc::fork_server_socket)),
                                {[this](const rpc::Frame& frame) { receive(frame); },
                                 [this](const std::string&) { is_needed_ = false; }}};
};

} // namespace

void run_fork_server()
{
    prctl(PR_SET_CHILD_SUBREAPER, 1); // to adopt what an ended child job leaves behind
    ForkServerProcess().serve();
    os::kill_and_reap_children();
}

} // namespace moor::agent
