// mpiexec's side of a job on other hosts: it sends a warden to each, and keeps a line to every one.
// No rank starts until all have answered. A warden whose line closes kills the job on its host.
#pragma once

#include "boot/gate.hpp"
#include "launch/courier.hpp"
#include "launch/layout.hpp"
#include "launch/printer.hpp"

#include <list>

namespace moor::launch {

class Fleet {
public:
    struct Voyage {
        std::vector<Host> hosts;
        Orders orders; // each host's brief gets its own name, ranks and socket
        bool by_srun = false;
        std::string program = {}; // in place of ssh or srun
        plan::PortRange ports = {};
        bool is_verbose = false;
    };

    // This process's standard input goes to rank 0. `failed` is to end the job.
    Fleet(boot::Loop& loop, Printer& printer, Voyage voyage, std::function<void(const std::string&)> failed);
    Fleet(const Fleet&) = delete;

    bool has_gathered() const { return arrivals_ == wardens_.size(); }
    bool has_wardens() const { return connected_ > 0; }
    bool has_couriers() const { return travelling_ > 0; }
    std::vector<std::string> busy_hosts() const; // those that have not said farewell

    void pass_on(const Keystroke& keystroke);
    void resume(); // the printer has room again

    // Gives up a job that has not started.
    void recall();

private:
    struct Warden {
        const Host& host;
        const Courier* courier = nullptr;
        std::unique_ptr<boot::Line> line = {};
        bool has_arrived = false;
        int unanswered = 0; // Outputs
    };

    void send_couriers();
    const Courier& send_courier(const std::vector<std::string>& command, const boot::Environment& environment,
                                const std::string& host);
    void await_next();
    void report_absent(const Courier* ended);
    void admit(const boot::Hello& hello, std::unique_ptr<boot::Line> line);
    void give_orders();
    void hear(Warden& warden, const boot::Frame& frame);
    void hang_up(Warden& warden);
    void feed_input();

    boot::Loop& loop_;
    Printer& printer_;
    Voyage voyage_;
    std::function<void(const std::string&)> failed_;
    boot::Invitation door_ = boot::Invitation::create(boot::Purpose::mpiexec);
    std::chrono::seconds patience_;
    boot::Gate gate_;
    std::list<Courier> couriers_;
    std::deque<Warden> wardens_;
    std::map<std::string, Warden*> by_name_;
    std::size_t arrivals_ = 0;
    std::size_t connected_ = 0;
    std::size_t travelling_ = 0;
    bool has_given_notice_ = false;
    boot::Loop::Registration deadline_;
    boot::Loop::Registration input_watch_;
};

} // namespace moor::launch
