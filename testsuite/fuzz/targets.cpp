#include "testsuite/fuzz/targets.hpp"

#include "client/pmi.hpp"
#include "diagnose/explain.hpp"
#include "dpm/port.hpp"
#include "history/reports.hpp"
#include "hosts/host_list.hpp"
#include "mpiexec/messages.hpp"
#include "os/port_lock.hpp"
#include "os/unix_socket.hpp"
#include "rpc/exit_messages.hpp"
#include "rpc/failover_messages.hpp"
#include "rpc/fork_server_messages.hpp"
#include "rpc/health_messages.hpp"
#include "rpc/messages.hpp"
#include "rpc/rank_env.hpp"
#include "rpc/spawn_messages.hpp"
#include "rpc/wait_messages.hpp"
#include "slurm/allocation.hpp"
#include "testsuite/unit/support/cluster.hpp"
#include "util/error.hpp"
#include "util/strings.hpp"

#include <sys/socket.h>

#include <thread>

namespace moor::fuzz {
namespace {

std::span<const std::byte> bytes_of(std::string_view text)
{
    return std::as_bytes(std::span(text));
}

void require(bool holds)
{
    if (!holds) {
        throw std::logic_error("a parser has violated its contract");
    }
}

// Whatever decodes must encode, and must then decode to the same value.
template <class Value>
void decode_and_encode(std::string_view input)
{
    const Encoded written = encode(decode<Value>(bytes_of(input)));
    require(encode(decode<Value>(written)) == written);
}

template <class... Values>
void decode_any_of(std::string_view input)
{
    constexpr std::array readers = {decode_and_encode<Values>...};
    if (!input.empty()) {
        readers[static_cast<std::uint8_t>(input[0]) % readers.size()](input.substr(1));
    }
}

void read_message(std::string_view input)
{
    using namespace rpc;
    decode_any_of<rpc::Hello, rpc::RegisterTask, rpc::TaskAssignment, rpc::Join, rpc::BeginRun,
                  rpc::JoinReply, rpc::LateRanks, rpc::NodeDescription, rpc::OpenEndpoints,
                  rpc::EndpointsOpened, rpc::ProbeRequest, rpc::ProbeResult, rpc::PublishAddresses,
                  rpc::AddressTable, rpc::PathSuspect, rpc::Abort, rpc::RankDied, rpc::TaskEnded, rpc::EndJob,
                  rpc::MonitorRail, rpc::HealthReport, rpc::LinkFault, rpc::RailAdvice, rpc::PathEvent,
                  rpc::RelayedSignal, rpc::RankState, rpc::Stalled, rpc::NodeState, JobStatus,
                  rpc::SpawnMessage, rpc::GuestValue, rpc::StartDaemon, rpc::DaemonEnded, rpc::AgentConfig,
                  rpc::RemoteSpawnConfig, rpc::HubContact, rpc::CommitPlan, rpc::Warning, rpc::NewPort,
                  rpc::OutputStream, rpc::Signal, rpc::NetworkFailed, rpc::RequestRun, rpc::RanksExited,
                  rpc::ExitedRankNeeded, rpc::SpawnedJobs, mpiexec::ProxyConfig, mpiexec::JobSpec,
                  mpiexec::Output, mpiexec::Input, mpiexec::TerminalSignal, mpiexec::ProxyExit>(input);
}

// The input is a stream of unencrypted messages, so nothing in it may get past the handshake, in either role.
void read_connection(std::string_view input)
{
    const auto carrying_input = [&] {
        auto [near, far] = os::socket_pair();
        send(near.get(), input.data(), input.size(), MSG_DONTWAIT);
        return std::move(far);
    };
    for (const rpc::Role role : {rpc::Role::client, rpc::Role::server}) {
        try {
            require(!rpc::Connection(carrying_input(), {rpc::random_password()}, role).receive());
        } catch (const Error&) { // it is refused
        }
    }
    rpc::Connection in_clear(carrying_input(), rpc::Connection::untrusted_limit);
    while (const auto frame = in_clear.receive()) {
        require(frame->body.size() < input.size());
    }
}

void read_plan(std::string_view input)
{
    const plan::Plan plan(bytes_of(input));
    const Rank size = plan.placement().size();
    for (const Rank rank : {0, size / 2, size - 1}) {
        plan.rail_of(rank);
        plan.address_of(rank, 0);
    }
}

// Runs the network choice for two nodes that both have this record.
void read_record(std::string_view input)
{
    const auto record = decode<plan::NodeRecord>(bytes_of(input));
    const planner::NetworkChoice choice({{}, plan::Placement::blocks(std::array{1, 1}), {record, record}});
    diagnose::explain_text(choice);
}

void read_stored_report(std::string_view input)
{
    diagnose::explain_text(planner::NetworkChoice(diagnose::read_report(input)));
}

// Each packet starts with a length byte. The job token is put in front, or the packet would be dropped.
void read_packets(std::string_view input)
{
    unit::Cluster cluster({0, 1});
    std::array<std::byte, 64> buffer = {};
    engine::Transfer receive;
    cluster[0].start_receive(receive, {{}, 1, 0}, datatype::plain_bytes(buffer.data(), buffer.size()));
    const auto token = std::as_bytes(std::span(&unit::Cluster::token, 1));
    while (!input.empty()) {
        const std::string_view packet = input.substr(1, static_cast<std::uint8_t>(input[0]));
        input.remove_prefix(1 + packet.size());
        Encoded whole(token.begin(), token.end());
        std::ranges::copy(bytes_of(packet), std::back_inserter(whole));
        cluster.network().inject(0, whole);
        cluster[0].progress();
    }
}

// Each line is the launcher's answer to one request.
void read_pmi(std::string_view input)
{
    auto [near, far] = os::socket_pair();
    const std::jthread launcher([&input, far = std::move(far)] {
        std::array<char, 4096> request = {};
        while (!input.empty() && recv(far.get(), request.data(), request.size(), 0) > 0) {
            const std::string line = std::string(input.substr(0, input.find('\n'))) + '\n';
            input.remove_prefix(std::min(line.size(), input.size()));
            send(far.get(), line.data(), line.size(), MSG_NOSIGNAL);
        }
        shutdown(far.get(), SHUT_RDWR);
    });
    const os::Descriptor own = std::move(near); // closed before the launcher is joined
    client::Pmi pmi({fmt::format("PMI_FD={}", own.get()), "PMI_RANK=1", "PMI_SIZE=5"});
    require(std::ranges::count(pmi.local_ranks(), 1) == 1);
    pmi.application();
    pmi.universe();
    pmi.broadcast({});
}

void read_selectors(std::string_view input)
{
    const plan::Policy policy = plan::read_policy(
        {std::string(input), std::string(input), std::nullopt, split(input, "\n"), split(input, " ")});
    plan::Interface interface;
    interface.name = "ib0";
    plan::match_policy(interface, policy.interfaces, policy.deny);
    plan::match_policy("tcp;ofi_rxm", policy.providers, policy.deny);
    CpuSet::parse(input);
    os::parse_port_list(input);
}

void read_hosts(std::string_view input)
{
    require(!hosts::parse_host_file(input, "hosts").empty());
    require(!hosts::parse_host_list(input).empty());
}

void read_log_line(std::string_view input)
{
    history::Ledger ledger;
    ledger.add_line(input);
    const history::History found = ledger.take_history();
    require(std::ranges::count(history::history_json(found), '\n') == 1);
    require(history::history_text(found, "", 10).find('\x1b') == std::string::npos);
}

void read_node_counts(std::string_view input)
{
    slurm::parse_node_counts(input);
}

void read_port_name(std::string_view input)
{
    if (const auto name = dpm::PortName::parse(input)) {
        const auto again = dpm::PortName::parse(name->text());
        require(again && again->text() == name->text());
    }
}

constexpr Target table[] = {
    {"connection", read_connection},
    {"counts", read_node_counts},
    {"hosts", read_hosts},
    {"log", read_log_line},
    {"message", read_message},
    {"packets", read_packets},
    {"plan", read_plan},
    {"pmi", read_pmi},
    {"port", read_port_name},
    {"record", read_record},
    {"report", read_stored_report},
    {"selectors", read_selectors},
};

} // namespace

std::span<const Target> targets()
{
    return table;
}

bool feed(const Target& target, std::string_view input)
{
    try {
        target.read(input);
        return true;
    } catch (const Error&) {
        return false;
    }
}

} // namespace moor::fuzz
