#include "link/ofi/fabric_link.hpp"

#include "link/fault.hpp"
#include "link/ofi/library.hpp"
#include "os/descriptor.hpp"

#include <algorithm>

namespace moor::link::ofi {
namespace {

// Up to this size ofi_rxm sends a packet at once, with no rendezvous of its own.
constexpr Bytes default_packet = 16 * KiB;

// For TCP, where a rendezvous round trip costs more than copying 64 KiB. The rest is room for headers.
constexpr Bytes kernel_packet = 64 * KiB + 128;

// ofi_rxm on verbs does not report the failure of an injected packet. Injection is faster only up to this
// size, which the NIC takes inline in the work request.
constexpr Bytes tiny_packet = 192;

// Smaller bulk transfers would be no faster than packets.
constexpr Bytes min_bulk = 128 * KiB;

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
    return provider == "net" || provider == "tcp" ? kernel_packet : default_packet;
}

FabricLink::FabricLink(const plan::Rail& rail, std::size_t peers, AddressBook book)
    : book_(std::move(book)),
      endpoint_(rail, peers),
      packet_size_(packet_size_for(endpoint_.info())),
      inject_size_(endpoint_.info().tx_attr->inject_size),
      max_always_injected_(is_verbs_rxm(endpoint_.info()) ? std::min(tiny_packet, inject_size_)
                                                          : inject_size_),
      buffers_(os::Mapping::anonymous(2 * packet_size_ * pools_for(endpoint_).packets)),
      registration_(endpoint_.register_memory(
          {buffers_.data(), std::size_t(buffers_.size())},
          FI_SEND | FI_RECV | (endpoint_.rma_support() == RmaSupport::none ? 0 : FI_READ | FI_WRITE)))
{
    std::byte* next_buffer = buffers_.data();
    const auto add = [&](std::vector<Operation*>& free_list, Type type, std::size_t count) {
        for (std::size_t index = 0; index < count; index++) {
            Operation& operation = operations_.emplace_back();
            operation.type = type;
            operation.buffer = std::exchange(next_buffer, next_buffer + packet_size_);
            free_list.push_back(&operation);
        }
    };

    // Bulk receives may share the provider's receive queue with packets, and must always leave room for them.
    const std::size_t half_of_queue = std::max<std::size_t>(endpoint_.info().rx_attr->size / 2, 1);
    bulk_receives_left_ = is_rxd(endpoint_.info()) ? 0 : half_of_queue - 1;

    // A rank that both sends and receives should be able to register one bulk transfer in each direction.
    const plan::RxmPools pools = pools_for(endpoint_);
    pinnable_ = pools.headroom;
    max_bulk_ = std::min<std::size_t>({preferred_bulk, endpoint_.info().ep_attr->max_msg_size,
                                       std::size_t(std::max(pinnable_ / 2, min_bulk))});

    low_watermark_ = pools.packets / 2;
    add(free_sends_, Type::send_packet, pools.packets);
    add(free_receives_, Type::receive_packet, std::min<std::size_t>(pools.packets, half_of_queue));
    post_receives();
}

FabricLink::~FabricLink()
{
    // Close the endpoint first: the buffers, and any region that is bound to it, must outlive it.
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
    return free_sends_.empty() ? nullptr : free_sends_.back()->buffer;
}

// An injected packet holds no send buffer, so slow receivers cannot use them all up.
bool FabricLink::send(PeerId to, Bytes size)
{
    if (size <= max_always_injected_ || (size <= inject_size_ && is_low_on_buffers())) {
        const std::byte* packet = free_sends_.back()->buffer;
        return accepted(fi_inject(endpoint_.get(), packet, size, handle_of(to)), "fi_inject", to);
    }
    return post_send(Type::send_packet, to, size);
}

Bytes FabricLink::max_copied() const
{
    const bool can_gather = !endpoint_.needs_registration() && endpoint_.info().tx_attr->iov_limit > 1;
    return can_gather ? default_packet : packet_size_;
}

bool FabricLink::send_gathered(PeerId to, Bytes size, Packet body, void* owner)
{
    Operation& operation = *free_sends_.back();
    const iovec parts[] = {{operation.buffer, std::size_t(size)},
                           {const_cast<std::byte*>(body.data()), body.size()}};
    if (!accepted(
            fi_sendv(endpoint_.get(), parts, nullptr, std::size(parts), handle_of(to), &operation.context),
            "fi_sendv", to)) {
        return false;
    }
    operation.type = Type::send_gathered;
    operation.peer = to;
    operation.size = std::ssize(body);
    operation.owner = owner;
    free_sends_.pop_back();
    return true;
}

// On verbs a probe is sent with a completion. Otherwise a connection that failed while it carried only
// injected packets would silently drop all later ones, although the path is healthy.
bool FabricLink::send_probe(PeerId to, Bytes size)
{
    const auto is_probe_to_peer = [to](const Operation& other) {
        return other.type == Type::send_probe && other.peer == to;
    };
    const bool is_tracked = is_verbs_rxm(endpoint_.info()) && free_sends_.size() > low_watermark_ / 2 &&
                            std::ranges::none_of(operations_, is_probe_to_peer);
    return is_tracked ? post_send(Type::send_probe, to, size) : send(to, size);
}

bool FabricLink::post_send(Type type, PeerId to, Bytes size)
{
    Operation& operation = *free_sends_.back();
    operation.peer = to;
    const ssize_t result = fi_send(endpoint_.get(), operation.buffer, size, registration_.descriptor,
                                   handle_of(to), &operation.context);
    if (!accepted(result, "fi_send", to)) {
        return false;
    }
    operation.type = type;
    free_sends_.pop_back();
    return true;
}

void FabricLink::post_receives()
{
    while (!free_receives_.empty()) {
        Operation& operation = *free_receives_.back();
        const ssize_t result = fi_recv(endpoint_.get(), operation.buffer, packet_size_,
                                       registration_.descriptor, FI_ADDR_UNSPEC, &operation.context);
        if (result == -FI_EAGAIN) {
            return;
        }
        endpoint_.check(result, "fi_recv");
        free_receives_.pop_back();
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
    switch (operation.type) {
    case Type::send_probe:
        failed_probes_.erase(operation.peer);
        operation.type = Type::send_packet;
        [[fallthrough]];
    case Type::send_packet:
        free_sends_.push_back(&operation);
        return;
    case Type::send_gathered:
        operation.type = Type::send_packet;
        free_sends_.push_back(&operation);
        listener.on_bulk_done(operation.owner, operation.size);
        return;
    case Type::receive_packet:
        listener.on_packet(Packet(operation.buffer, size));
        free_receives_.push_back(&operation);
        return;
    case Type::receive_bulk:
        operation.moved += size;
        if (operation.moved >= operation.size) {
            complete_bulk(operation, listener);
        } else if (!post_bulk(operation)) {
            waiting_bulk_.push_back(&operation);
        }
        return;
    case Type::send_bulk:
    case Type::rma:
        complete_bulk(operation, listener);
        return;
    case Type::copied_rma:
        complete_copied_rma(operation, listener);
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
    if (operation != nullptr && operation->type == Type::receive_packet) {
        // An oversized or truncated packet may come from outside the job. If a peer sent it, that peer sees
        // the fault.
        free_receives_.push_back(operation);
        return;
    }
    plan::FaultCode code = endpoint_.code_of(error);
    if (operation != nullptr && operation->type == Type::send_probe) {
        // A probe may hit a peer that is just closing its endpoint, and the next one then opens a new
        // connection. So only a second failure in a row is a fault.
        operation->type = Type::send_packet;
        free_sends_.push_back(operation);
        if (failed_probes_.try_emplace(operation->peer, code).second) {
            return;
        }
    }
    std::optional<PeerId> peer;
    std::string other_end = "with another rank";
    if (operation != nullptr) {
        peer = operation->peer;
        other_end = (operation->type == Type::receive_bulk ? "from " : "to ") + book_.describe(*peer);
        code = failed_probes_.try_emplace(*peer, code).first->second; // later errors are only flushes
    }
    throw Fault(fmt::format("a transfer {} failed for {}: {}", other_end, endpoint_.description(),
                            endpoint_.explain(code).text()),
                peer);
}

} // namespace moor::link::ofi
