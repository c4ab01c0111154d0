// mpiexec's side of a job on other hosts. It starts a proxy on each host, and keeps a connection to each
// proxy. No rank starts until all proxies have connected. A proxy whose connection closes kills the job on
// its host.
#pragma once

#include "mpiexec/layout.hpp"
#include "mpiexec/output.hpp"
#include "mpiexec/remote_shell.hpp"
#include "rpc/auth_listener.hpp"

#include <list>

namespace moor::mpiexec {

class ProxySet {
public:
    struct Launch {
        std::vector<Host> hosts;
        JobSpec spec; // the node name, ranks and socket are filled in for each host
        bool by_srun = false;
        std::string program = {}; // in place of ssh or srun
        PortRange ports = {};
        bool is_verbose = false;
    };

    // This process's standard input goes to rank 0. `on_failure` must end the job.
    ProxySet(os::EventLoop& loop, OutputMerger& merger, Launch launch,
             std::function<void(const std::string&)> on_failure);
    ProxySet(const ProxySet&) = delete;

    bool have_all_connected() const { return ever_connected_ == proxies_.size(); }
    bool has_proxies() const { return connected_ > 0; }
    bool has_remote_shells() const { return running_shells_ > 0; }
    std::vector<std::string> busy_hosts() const; // those whose proxy is still expected or connected

    void forward_signal(const TerminalSignal& signal);
    void resume(); // call it when the merger has room again

    // Abandons a job that has not started.
    void cancel();

private:
    struct Proxy {
        const Host& host;
        const RemoteShell* shell = nullptr;
        std::unique_ptr<rpc::AsyncConnection> connection = {};
        bool has_connected = false;
        int unacknowledged = 0; // Output messages for which no credit has been returned
    };

    void start_shells();
    const RemoteShell& start_shell(const std::vector<std::string>& command,
                                   const os::Environment& environment, const std::string& host);
    void restart_deadline();
    void report_missing(const RemoteShell* ended);
    void on_connected(const rpc::Hello& hello, std::unique_ptr<rpc::AsyncConnection> connection);
    void send_job_spec();
    void on_proxy_message(Proxy& proxy, const rpc::Frame& frame);
    void disconnect(Proxy& proxy);
    void forward_input();

    os::EventLoop& loop_;
    OutputMerger& merger_;
    Launch launch_;
    std::function<void(const std::string&)> on_failure_;
    rpc::HubContact contact_ = rpc::HubContact::create(rpc::Purpose::mpiexec);
    std::chrono::seconds timeout_;
    rpc::AuthListener listener_;
    std::list<RemoteShell> shells_;
    std::deque<Proxy> proxies_;
    std::map<std::string, Proxy*> by_name_;
    std::size_t ever_connected_ = 0;
    std::size_t connected_ = 0;
    std::size_t running_shells_ = 0;
    bool has_warned_ = false;
    os::EventLoop::Registration deadline_;
    os::EventLoop::Registration input_watch_;
};

} // namespace moor::mpiexec
