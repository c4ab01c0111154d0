#include "rpc/hub_connection.hpp"

#include "os/tcp_socket.hpp"
#include "slurm/allocation.hpp"

#include <fmt/core.h>

namespace moor::rpc {
namespace {

using namespace std::chrono_literals;

// Within a cluster, TCP connects in a fraction of this.
constexpr Duration brief_connect_timeout = 1ms;
constexpr Duration brief_handshake_timeout = 1s;

// How long one of the hub's addresses is ahead of the next.
constexpr Duration head_start = 100ms;

} // namespace

Duration dialling_timeout(std::uint32_t nodes, bool can_use_pmix)
{
    return (can_use_pmix ? 3s : 6s) + nodes * 2ms;
}

// The hello goes out on every route that connects. The hub admits a node only once. A hub that srun's plugin
// did not start gives all of its node's addresses. Those of the fabric come last and must not win a race,
// since a job does not survive the loss of this connection.
HubConnection::HubConnection(os::EventLoop& loop, const AgentConfig& config, Handlers handlers)
    : loop_(loop), config_(config), handlers_(std::move(handlers))
{
    deadline_ =
        loop_.after(dialling_timeout(config.nodes, config.can_use_pmix), [this] { on_unreachable(); });
    const HubContact& hub = config.hub_contact;
    const std::string steps = config.can_use_pmix ? slurm::step_names(config.environment) : "";
    dialer_.emplace(
        Dialer::Server{hub.hub_socket(), hub.addresses, hub.port, hub.secret, !config.can_use_pmix},
        Hello{config.node_name, config.ranks, config.size, config.can_use_pmix, config.nodes, steps},
        "closed unanswered, as by the hub of another job or another release");
    watch_dialer();
    dial_next_after(head_start, /*is_patient=*/true);
}

void HubConnection::dial_next_after(Duration delay, bool is_patient)
{
    next_address_timer_ = loop_.after(delay, [this, is_patient] {
        if (!dialer_->has_next()) {
            return;
        }
        if (is_patient && is_handshaking()) {
            dial_next_after(brief_handshake_timeout, /*is_patient=*/false);
            return;
        }
        dialer_->dial_next();
        dial_next_after(head_start, is_patient);
        poll_dialer();
    });
}

void HubConnection::send(const Packet& packet)
{
    if (connection_) {
        connection_->send(packet);
    } else if (is_dialling()) {
        queued_.push_back(packet);
    }
}

void HubConnection::set_ack_timeout(Duration timeout)
{
    if (connection_) {
        os::set_ack_timeout(connection_->descriptor(), timeout);
    }
}

void HubConnection::after_dialling(std::function<void()> action, bool is_brief)
{
    if (!is_dialling()) {
        action();
        return;
    }
    after_dialling_ = std::move(action);
    if (!is_brief) {
        return;
    }
    wait_timer_ = loop_.after(brief_connect_timeout, [this] {
        poll_dialer();
        if (is_handshaking()) {
            wait_timer_ = loop_.after(brief_handshake_timeout, [this] { stop_waiting(); });
        } else {
            stop_waiting();
        }
    });
}

void HubConnection::stop_waiting()
{
    wait_timer_ = {};
    if (const auto action = std::exchange(after_dialling_, nullptr)) {
        action();
    }
}

bool HubConnection::is_drained() const
{
    return !is_dialling() && !(connection_ && connection_->has_backlog());
}

void HubConnection::watch_dialer()
{
    using Ready = os::EventLoop::Ready;
    for (const Dialer::OpenSocket& socket : dialer_->open_sockets()) {
        const Ready ready = socket.awaits_writing ? Ready::to_read_or_write : Ready::to_read;
        watches_.push_back(loop_.watch(
            socket.descriptor, [this] { poll_dialer(); }, ready));
    }
    if (!dialer_->has_open_routes()) {
        deadline_ = loop_.after({}, [this] { on_unreachable(); }); // not from within the constructor
    }
}

void HubConnection::poll_dialer()
{
    watches_.clear(); // polling may close their sockets
    if (std::optional<Connection> admitted = dialer_->poll()) {
        on_admitted(std::move(*admitted));
    } else {
        watch_dialer();
    }
}

void HubConnection::on_admitted(Connection connection)
{
    const auto lost = [this](const std::string& reason) {
        on_failure(fmt::format("{} has lost the job's hub\n  likely cause: {}", config_.node_name,
                               reason.empty() ? "the launcher was killed, or its node has failed" : reason));
    };
    connection_ = std::make_unique<AsyncConnection>(loop_, std::move(connection),
                                                    AsyncConnection::Handlers{handlers_.received, lost});
    stop_dialling();
    for (const Packet& packet : std::exchange(queued_, {})) {
        connection_->send(packet);
    }
    stop_waiting();
    connection_->serve(); // messages that were read together with the admission raise no further event
}

void HubConnection::on_unreachable()
{
    const std::string routes = dialer_->describe_routes();
    std::string text = fmt::format("{} cannot reach the job's hub{}", config_.node_name, routes);
    if (routes.empty()) {
        text += "\n  likely cause: it has been killed";
    } else {
        text += fmt::format("\n  likely cause: a firewall on the hub's node\n"
                            "  try: open a range of TCP ports there, and name it in {}",
                            config_.task_parent == TaskParent::other_launcher
                                ? "MOOR_PORTS, or in ports= in plugstack.conf"
                                : "SrunPortRange in slurm.conf");
    }
    on_failure(text);
}

void HubConnection::on_failure(const std::string& message)
{
    connection_.reset();
    stop_dialling();
    stop_waiting();
    handlers_.failed(message);
}

void HubConnection::stop_dialling()
{
    deadline_ = {};
    next_address_timer_ = {};
    watches_.clear();
    dialer_.reset();
}

} // namespace moor::rpc
