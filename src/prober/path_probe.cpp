#include "prober/path_probe.hpp"

#include "link/ofi/library.hpp"
#include "link/rma_setting.hpp"
#include "plan/providers.hpp"
#include "survey/survey.hpp"

#include <cerrno>

namespace moor::prober {
namespace {

using namespace std::chrono_literals;
using plan::ProbeOperation;

// Too long for verbs to inject, which would hide a failure, and far below any MTU.
constexpr Bytes small_probe_size = 200;

// The TCP providers do not report a refused connection or a missing route. After this long without a reply, a
// plain TCP connect tests the path.
constexpr Duration tcp_probe_delay = 200ms;

// A path counts as alive for this long after a TCP probe was accepted or refused.
constexpr Duration tcp_answer_lifetime = 2s;

// Extra time for a port that accepts connections. The provider's own connection may have lost its first
// packets, which TCP retransmits after 1 and 3 s. Once a round has timed out the hub shortens the timeout,
// and then no extra time is given, so that a job with no working network fails quickly.
Duration retransmission_allowance(const rpc::ProbeRequest& request)
{
    return request.timeout >= 3s ? 1500ms : 0ms;
}

std::optional<plan::Symptom> conclusive_symptom(int error)
{
    if (error == ECONNREFUSED) {
        return plan::Symptom::refused;
    }
    if (error == EHOSTUNREACH || error == ENETUNREACH || error == ENETDOWN) {
        return plan::Symptom::unreachable;
    }
    return std::nullopt;
}

bool would_use_rma(const TrialLink& link)
{
    try {
        const std::optional<link::RmaSupport> least = link::read_min_rma_support();
        return least && link.rma_support() >= *least;
    } catch (const Error&) { // the ranks report the bad value
        return false;
    }
}

std::string describe_code(plan::FaultCode code)
{
    return code.source == plan::FaultSource::fabric ? link::ofi::library().strerror(code.number)
                                                    : plan::describe_fault(code).seen;
}

} // namespace

Bytes large_probe_size(const std::string& provider)
{
    return static_cast<Bytes>(plan::provider_of(provider).last_threshold) + 4 * KiB + 1;
}

PathProbe::PathProbe(TrialLink& link, const std::string& provider, plan::Nic nic, rpc::ProbeTarget target)
    : link_(link),
      nic_(std::move(nic)),
      target_(std::move(target)),
      uses_tcp_(plan::provider_of(provider).fit_elsewhere == plan::Fit::kernel),
      fetch_(link.add_peer(target_.address, target_.path.to)),
      operations_{{ProbeOperation::small_packet, small_probe_size},
                  {ProbeOperation::full_packet, link.max_payload()},
                  {link.large_operation(), large_probe_size(provider)}}
{
    if (would_use_rma(link)) {
        operations_.emplace_back(ProbeOperation::rma_read, TrialLink::window_size);
    }
    start_next_operation();
}

bool PathProbe::start_next_operation()
{
    if (started_operations_ == operations_.size()) {
        return false;
    }
    const auto [operation, size] = operations_[started_operations_++];
    link_.start(fetch_, operation, size);
    return true;
}

// A failure is judged anew at each call, since the path may recover while others are still being probed.
bool PathProbe::is_settled(const rpc::ProbeRequest& request, Duration now)
{
    using State = TrialLink::Fetch::State;
    symptom_.reset();
    if (fetch_.state == State::passed) {
        operation_began_ = now;
        return !start_next_operation();
    }
    if (fetch_.state != State::pending) {
        symptom_ = fetch_.state == State::damaged ? plan::Symptom::damaged : plan::Symptom::wrong_peer;
    } else if (fetch_.operation == ProbeOperation::small_packet) {
        symptom_ = symptom_of_silence(request, now);
    } else if (fetch_.fault && fetch_.operation != ProbeOperation::full_packet && !request.keeps_retrying) {
        symptom_ = plan::Symptom::error;
    } else if (now >= operation_began_ + request.timeout + request.extra_timeout) {
        symptom_ = plan::Symptom::large_lost;
    }
    return symptom_.has_value();
}

// Why the first packet has failed, or nothing if it may still be answered.
std::optional<plan::Symptom> PathProbe::symptom_of_silence(const rpc::ProbeRequest& request, Duration now)
{
    const bool has_errno = fetch_.fault && fetch_.fault->code.source == plan::FaultSource::fabric;
    auto symptom = conclusive_symptom(has_errno ? fetch_.fault->code.number : 0);
    if (!symptom && now >= tcp_probe_delay) {
        symptom = conclusive_symptom(run_tcp_probe(now));
    }
    Duration timeout = request.timeout;
    if (tcp_answered_at_ && now - *tcp_answered_at_ < tcp_answer_lifetime) {
        timeout += request.extra_timeout + (has_listener_ ? retransmission_allowance(request) : 0s);
    }
    if (now >= timeout) {
        return symptom.value_or(fetch_.fault ? plan::Symptom::error : plan::Symptom::timed_out);
    }
    return request.keeps_retrying ? std::nullopt : symptom;
}

// Makes plain TCP connections to the target. If the provider uses TCP too, returns the error of the first
// connection.
int PathProbe::run_tcp_probe(Duration now)
{
    if (!nic_.address) {
        return 0;
    }
    if (!tcp_probe_) {
        const plan::FabricAddress target = plan::with_ipv6_scope(target_.address, nic_.index);
        const plan::FabricAddress source = nic_.address.socket(0, nic_.index);
        tcp_probe_.emplace(target, source);
        if (uses_tcp_) {
            first_connect_ = os::begin_connecting(target, source);
        }
    }
    if (const auto answer = tcp_probe_->poll_answer(); answer != os::TcpProbe::Answer::none) {
        tcp_answered_at_ = now;
        has_listener_ = first_connect_ && answer == os::TcpProbe::Answer::accepted;
    }
    if (first_connect_ && first_connect_->error == 0) {
        first_connect_->error = os::connection_error(first_connect_->socket);
    }
    return first_connect_ ? first_connect_->error : 0;
}

std::optional<plan::FailedProbe> PathProbe::failure(Duration now) const
{
    if (!symptom_) {
        return std::nullopt;
    }
    return plan::FailedProbe{
        target_.path,
        *symptom_,
        nic_.address ? survey::query_neighbour_table(nic_.index, IpAddress::from_socket(target_.address))
                     : plan::NeighbourState::unknown,
        std::chrono::duration_cast<std::chrono::milliseconds>(now),
        fetch_.fault ? describe_code(fetch_.fault->code) : "",
        fetch_.operation};
}

} // namespace moor::prober
