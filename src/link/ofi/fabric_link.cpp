#include "link/ofi/fabric_link.hpp"

#include "link/fault.hpp"
#include "link/ofi/library.hpp"
#include "os/descriptor.hpp"

#include <algorithm>

namespace moor::link::ofi {
namespace {

// Up to this size ofi_rxm sends a packet at once, with no rendezvous of its own.
constexpr Bytes usual_packet = 16 * KiB;

// Through the kernel, a round trip costs more than copying this much. It leaves room for headers.
constexpr Bytes kernel_packet = 64 * KiB + 128;

// ofi_rxm on verbs drops the failure of an injected packet. Injection gains only up to this size, which a
// card takes within the request itself.
constexpr Bytes tiny_packet = 192;

// Smaller pieces than this would be no faster than packets.
constexpr Bytes least_bulk = 128 * KiB;

Bytes packet_size_for(const fi_info& info)
{
    const std::size_t preferred = preferred_packet(info.fabric_attr->prov_name);
    return std::min(preferred, max_safe_message(info)) / 8 * 8;
}

plan::RxmPools pools_for(const Endpoint& endpoint)
{
    return endpoint.needs_registration() ? library().pools : plan::fit_rxm_pools({}, 1);
}

} // namespace

Bytes preferred_packet(std::string_view provider)
{
    return provider == "net" || provider == "tcp" ? kernel_packet : usual_packet;
}

FabricLink::FabricLink(const plan::Rail& rail, std::size_t peers, AddressBook book)
    : book_(std::move(book)),
      endpoint_(rail, peers),
      packet_size_(packet_size_for(endpoint_.info())),
      inject_size_(endpoint_.info().tx_attr->inject_size),
      always_injected_(is_verbs_rxm(endpoint_.info()) ? std::min(tiny_packet, inject_size_) : inject_size_),
      buffers_(os::Mapping::anonymous(2 * packet_size_ * pools_for(endpoint_).packets)),
      registration_(endpoint_.register_memory(
          {buffers_.data(), std::size_t(buffers_.size())},
          FI_SEND | FI_RECV | (endpoint_.rma_support() == RmaSupport::none ? 0 : FI_READ | FI_WRITE)))
{
    std::byte* next_buffer = buffers_.data();
    const auto add = [&](std::vector<Operation*>& idle, Role role, std::size_t count) {
        for (std::size_t index = 0; index < count; index++) {
            Operation& operation = operations_.emplace_back();
            operation.role = role;
            operation.buffer = std::exchange(next_buffer, next_buffer + packet_size_);
            idle.push_back(&operation);
        }
    };

    // Bulk receives may share the provider's queue with packets, and must never crowd them out.
    const std::size_t half_of_queue = std::max<std::size_t>(endpoint_.info().rx_attr->size / 2, 1);
    bulk_receives_left_ = is_rxd(endpoint_.info()) ? 0 : half_of_queue - 1;

    // A rank that both sends and receives should have room for a piece each way.
    const plan::RxmPools pools = pools_for(endpoint_);
    lockable_ = pools.headroom;
    max_bulk_ = std::min<std::size_t>({preferred_bulk, endpoint_.info().ep_attr->max_msg_size,
                                       std::size_t(std::max(lockable_ / 2, least_bulk))});

    few_sends_ = pools.packets / 2;
    add(idle_sends_, Role::send_packet, pools.packets);
    add(idle_receives_, Role::receive_packet, std::min<std::size_t>(pools.packets, half_of_queue));
    post_receives();
}

FabricLink::~FabricLink()
{
    // A region that is bound to the endpoint must outlive it; the buffers always must.
    endpoint_.close();
}

fi_addr_t FabricLink::handle_of(PeerId peer)
{
    const auto found = handles_.find(peer);
    if (found != handles_.end()) {
        return found->second;
    }
    os::reserve_standard_streams(); // the provider is about to connect
    return handles_[peer] = endpoint_.insert(book_.address_of(peer));
}

bool FabricLink::accepted(ssize_t result, const char* call, PeerId peer) const
{
    if (result == 0 || result == -FI_EAGAIN) [[likely]] {
        return result == 0;
    }
    const plan::Finding finding = endpoint_.explain({plan::FaultSource::fabric, static_cast<int>(-result)});
    throw Fault(fmt::format("cannot send to {}: {} failed for {}: {}", book_.describe(peer), call,
                            endpoint_.description(), finding.text()),
                peer);
}

std::byte* FabricLink::reserve()
{
    return idle_sends_.empty() ? nullptr : idle_sends_.back()->buffer;
}

// Injection holds no buffer, so peers that are slow to receive cannot take them all.
bool FabricLink::send(PeerId to, Bytes size)
{
    if (size <= always_injected_ || (size <= inject_size_ && is_low_on_buffers())) {
        const std::byte* packet = idle_sends_.back()->buffer;
        return accepted(fi_inject(endpoint_.get(), packet, size, handle_of(to)), "fi_inject", to);
    }
    return post_send(Role::send_packet, to, size);
}

Bytes FabricLink::max_copied() const
{
    const bool can_gather = !endpoint_.needs_registration() && endpoint_.info().tx_attr->iov_limit > 1;
    return can_gather ? usual_packet : packet_size_;
}

bool FabricLink::send_gathered(PeerId to, Bytes size, Packet body, void* owner)
{
    Operation& operation = *idle_sends_.back();
    const iovec parts[] = {{operation.buffer, std::size_t(size)},
                           {const_cast<std::byte*>(body.data()), body.size()}};
    if (!accepted(
            fi_sendv(endpoint_.get(), parts, nullptr, std::size(parts), handle_of(to), &operation.context),
            "fi_sendv", to)) {
        return false;
    }
    operation.role = Role::send_gathered;
    operation.peer = to;
    operation.size = std::ssize(body);
    operation.owner = owner;
    idle_sends_.pop_back();
    return true;
}

// Without this, a connection that failed under tiny packets would swallow all others, on a healthy path.
bool FabricLink::send_probe(PeerId to, Bytes size)
{
    const auto is_probe_to_peer = [to](const Operation& other) {
        return other.role == Role::send_probe && other.peer == to;
    };
    const bool is_tracked = is_verbs_rxm(endpoint_.info()) && idle_sends_.size() > few_sends_ / 2 &&
                            std::ranges::none_of(operations_, is_probe_to_peer);
    return is_tracked ? post_send(Role::send_probe, to, size) : send(to, size);
}

bool FabricLink::post_send(Role role, PeerId to, Bytes size)
{
    Operation& operation = *idle_sends_.back();
    operation.peer = to;
    const ssize_t result = fi_send(endpoint_.get(), operation.buffer, size, registration_.descriptor,
                                   handle_of(to), &operation.context);
    if (!accepted(result, "fi_send", to)) {
        return false;
    }
    operation.role = role;
    idle_sends_.pop_back();
    return true;
}

void FabricLink::post_receives()
{
    while (!idle_receives_.empty()) {
        Operation& operation = *idle_receives_.back();
        const ssize_t result = fi_recv(endpoint_.get(), operation.buffer, packet_size_,
                                       registration_.descriptor, FI_ADDR_UNSPEC, &operation.context);
        if (result == -FI_EAGAIN) {
            return;
        }
        endpoint_.check(result, "fi_recv");
        idle_receives_.pop_back();
    }
}

bool FabricLink::poll(Listener& listener)
{
    if (early_polls_left_ > 0) [[unlikely]] {
        early_polls_left_--;
        os::reserve_standard_streams();
    }
    post_receives(); // here, not after delivery, where it would delay the reply
    if (!waiting_bulk_.empty() && post_waiting_bulk(listener)) [[unlikely]] {
        return true;
    }

    fi_cq_msg_entry entries[16];
    const ssize_t count = fi_cq_read(endpoint_.queue(), entries, std::size(entries));
    if (count == -FI_EAGAIN) {
        return false;
    }
    if (count == -FI_EAVAIL) {
        read_error();
        return true;
    }
    endpoint_.check(count, "fi_cq_read");
    for (const fi_cq_msg_entry& entry : std::span(entries, count)) {
        complete(*static_cast<Operation*>(entry.op_context), entry.len, listener);
    }
    return count > 0;
}

void FabricLink::complete(Operation& operation, Bytes size, Listener& listener)
{
    switch (operation.role) {
    case Role::send_probe:
        failed_probes_.erase(operation.peer);
        operation.role = Role::send_packet;
        [[fallthrough]];
    case Role::send_packet:
        idle_sends_.push_back(&operation);
        return;
    case Role::send_gathered:
        operation.role = Role::send_packet;
        idle_sends_.push_back(&operation);
        listener.on_bulk_done(operation.owner, operation.size);
        return;
    case Role::receive_packet:
        listener.on_packet(Packet(operation.buffer, size));
        idle_receives_.push_back(&operation);
        return;
    case Role::receive_bulk:
        operation.moved += size;
        if (operation.moved >= operation.size) {
            complete_bulk(operation, listener);
        } else if (!post_bulk(operation)) {
            waiting_bulk_.push_back(&operation);
        }
        return;
    case Role::send_bulk:
    case Role::access:
        complete_bulk(operation, listener);
        return;
    case Role::copied_access:
        complete_copied_access(operation, listener);
        return;
    }
}

void FabricLink::read_error()
{
    fi_cq_err_entry error = {};
    const ssize_t result = fi_cq_readerr(endpoint_.queue(), &error, 0);
    if (result == -FI_EAGAIN) {
        return;
    }
    endpoint_.check(result, "fi_cq_readerr");

    auto* operation = static_cast<Operation*>(error.op_context);
    if (operation != nullptr && operation->role == Role::receive_packet) {
        // An oversized or broken-off packet may be a stranger's. If it was a peer's, the peer sees the fault.
        idle_receives_.push_back(operation);
        return;
    }
    plan::FaultCode code = endpoint_.code_of(error);
    if (operation != nullptr && operation->role == Role::send_probe) {
        // One may meet a peer that is just closing its endpoint. The next then takes a new connection.
        operation->role = Role::send_packet;
        idle_sends_.push_back(operation);
        if (failed_probes_.try_emplace(operation->peer, code).second) {
            return;
        }
    }
    std::optional<PeerId> peer;
    std::string other_end = "with another rank";
    if (operation != nullptr) {
        peer = operation->peer;
        other_end = (operation->role == Role::receive_bulk ? "from " : "to ") + book_.describe(*peer);
        code = failed_probes_.try_emplace(*peer, code).first->second; // later work is merely flushed
    }
    throw Fault(fmt::format("a transfer {} failed for {}: {}", other_end, endpoint_.description(),
                            endpoint_.explain(code).text()),
                peer);
}

} // namespace moor::link::ofi
