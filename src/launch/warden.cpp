#include "launch/warden.hpp"

#include "agent/uplink.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "boot/allocation.hpp"
#include "boot/socket.hpp"
#include "launch/exports.hpp"
#include "launch/outpost.hpp"

#include <fcntl.h>

#include <csignal>
#include <cstdio>
#include <cstring>

namespace moor::launch {
namespace {

using boot::Kind;

constexpr int most_unanswered_outputs = 4;

Summons read_summons()
{
    std::string line;
    for (int letter = 0; (letter = std::getchar()) != EOF && letter != '\n';) {
        line += static_cast<char>(letter);
    }
    try {
        return plan::decode<Summons>(boot::from_text(trim(line)));
    } catch (const Error& error) {
        fail("{} cannot read what mpiexec sent: {}\n"
             "  try: the same release of Moor on every host, and a login script that leaves standard input "
             "alone",
             boot::own_host_name(), error.what());
    }
}

class Warden {
public:
    explicit Warden(Summons summons) : by_srun_(summons.host.empty()), caller_(introduce(std::move(summons)))
    {
    }

    void serve()
    {
        while (!loss_) {
            try {
                loop_.turn();
            } catch (const std::exception& error) {
                outpost_.reset();
                line_.send(Farewell{error.what()});
            }
        }
        if (!has_orders_) {
            fail("{}", *loss_);
        }
    }

private:
    // A warden dials mpiexec as an agent dials its hub.
    static boot::AgentBrief introduce(Summons summons)
    {
        boot::drop_own_addresses(summons.door.addresses);
        const std::string node = boot::Allocation::in(boot::own_environment()).node_name;
        return {summons.door, "", summons.host.empty() ? node : summons.host, {}, 0, summons.hosts};
    }

    void hear(const boot::Frame& frame);
    void obey(Orders orders);
    void write_input();

    bool by_srun_;
    boot::AgentBrief caller_;
    boot::Loop loop_;
    agent::Uplink line_{loop_,
                        caller_,
                        {[this](const boot::Frame& frame) { hear(frame); },
                         [this](const std::string& what_happened) { loss_ = what_happened; }}};
    std::optional<std::string> loss_;
    bool has_orders_ = false;
    std::optional<Outpost> outpost_;
    int unanswered_ = 0;

    Descriptor input_;
    std::string unwritten_;
    boot::Loop::Registration input_watch_;
};

void Warden::hear(const boot::Frame& frame)
{
    if (frame.kind == Kind::orders) {
        has_orders_ = true;
        obey(frame.as<Orders>());
    } else if (frame.kind == Kind::more && outpost_) {
        unanswered_--;
        outpost_->resume();
    } else if (frame.kind == Kind::keystroke) {
        kill(0, frame.as<Keystroke>().signal);
    } else if (frame.kind == Kind::input) {
        unwritten_ = frame.as<Input>().text;
        if (unwritten_.empty()) {
            input_ = {};
        } else {
            write_input();
        }
    }
}

void Warden::obey(Orders orders)
{
    boot::AgentBrief& brief = orders.brief;
    const boot::Environment own = boot::own_environment();
    brief.environment = merge_exports(own, brief.environment, by_srun_);
    boot::set_variables(brief.environment, orders.settings);
    if (by_srun_ && brief.lineage.brood != 0) { // a spawned job keeps to its parent's network
        brief.wishes.site = boot::own_wishes().site;
    } else if (by_srun_) { // with the plugin, the site's defaults and the --moor- options come in a ticket
        brief.wishes = boot::own_wishes();
    }
    boot::drop_own_addresses(brief.invitation.addresses);

    const auto starts_here = [](const boot::Program& program) { return !program.folder.starts_with('/'); };
    if (chdir(orders.folder.c_str()) != 0 && std::ranges::any_of(brief.command.programs, starts_here)) {
        const std::string reason = std::strerror(errno);
        const std::string instead = working_folder();
        boot::set_variable(brief.environment, "PWD", instead);
        line_.send(boot::Notice{fmt::format("{} cannot enter {} ({}), so its ranks start in {}",
                                            brief.node_name, orders.folder, reason, instead)});
    }

    auto [tasks_end, own_end] = open_pipe();
    input_ = std::move(own_end);
    fcntl(input_.get(), F_SETFL, O_NONBLOCK);
    outpost_.emplace(
        loop_, brief, tasks_end.get(),
        Outpost::Handlers{[this](const Output& output) {
                              unanswered_++;
                              line_.send(output);
                          },
                          [this] { return unanswered_ < most_unanswered_outputs; },
                          [this](const std::string& trouble) { line_.send(Farewell{trouble}); }});
}

void Warden::write_input()
{
    input_watch_ = {};
    const ssize_t size = write(input_.get(), unwritten_.data(), unwritten_.size());
    if (size < 0 && errno != EAGAIN) {
        return; // nobody reads it any more
    }
    if (unwritten_.erase(0, std::max<ssize_t>(0, size)).empty()) {
        line_.send(Kind::more);
    } else {
        input_watch_ = loop_.watch(
            input_.get(), [this] { write_input(); }, boot::Loop::Ready::to_write);
    }
}

} // namespace

// The job's signals are for its ranks, which share this process's group.
void run_warden()
{
    const Summons summons = read_summons();
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, nullptr);
    setpgid(0, 0);
    Warden(summons).serve();
}

} // namespace moor::launch
