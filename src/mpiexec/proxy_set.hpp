// mpiexec's side of a job on other hosts: it sends a warden to each, and keeps a line to every one.
// No rank starts until all have answered. A warden whose line closes kills the job on its host.
#pragma once

#include "mpiexec/layout.hpp"
#include "mpiexec/output.hpp"
#include "mpiexec/remote_shell.hpp"
#include "rpc/auth_listener.hpp"

#include <list>

namespace moor::mpiexec {

class ProxySet {
public:
    struct Voyage {
        std::vector<Host> hosts;
        JobSpec orders; // each host's brief gets its own name, ranks and socket
        bool by_srun = false;
        std::string program = {}; // in place of ssh or srun
        PortRange ports = {};
        bool is_verbose = false;
    };

    // This process's standard input goes to rank 0. `failed` is to end the job.
    ProxySet(os::EventLoop& loop, OutputMerger& printer, Voyage voyage,
             std::function<void(const std::string&)> failed);
    ProxySet(const ProxySet&) = delete;

    bool has_gathered() const { return arrivals_ == wardens_.size(); }
    bool has_wardens() const { return connected_ > 0; }
    bool has_couriers() const { return travelling_ > 0; }
    std::vector<std::string> busy_hosts() const; // those that have not said farewell

    void pass_on(const TerminalSignal& keystroke);
    void resume(); // the printer has room again

    // Gives up a job that has not started.
    void recall();

private:
    struct Proxy {
        const Host& host;
        const RemoteShell* courier = nullptr;
        std::unique_ptr<rpc::AsyncConnection> line = {};
        bool has_arrived = false;
        int unanswered = 0; // Outputs
    };

    void send_couriers();
    const RemoteShell& send_courier(const std::vector<std::string>& command,
                                    const os::Environment& environment, const std::string& host);
    void await_next();
    void report_absent(const RemoteShell* ended);
    void admit(const rpc::Hello& hello, std::unique_ptr<rpc::AsyncConnection> line);
    void give_orders();
    void hear(Proxy& warden, const rpc::Frame& frame);
    void hang_up(Proxy& warden);
    void feed_input();

    os::EventLoop& loop_;
    OutputMerger& printer_;
    Voyage voyage_;
    std::function<void(const std::string&)> failed_;
    rpc::HubContact door_ = rpc::HubContact::create(rpc::Purpose::mpiexec);
    std::chrono::seconds patience_;
    rpc::AuthListener gate_;
    std::list<RemoteShell> couriers_;
    std::deque<Proxy> wardens_;
    std::map<std::string, Proxy*> by_name_;
    std::size_t arrivals_ = 0;
    std::size_t connected_ = 0;
    std::size_t travelling_ = 0;
    bool has_given_notice_ = false;
    os::EventLoop::Registration deadline_;
    os::EventLoop::Registration input_watch_;
};

} // namespace moor::mpiexec
