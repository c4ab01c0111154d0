#include "plan/providers.hpp"

#include <strings.h>

#include <algorithm>

namespace moor::plan {
namespace {

using ProposedValue = ProposedVariable::Value;

// For TCP, where a rendezvous round trip costs more than copying 64 KiB. The rest is room for headers.
constexpr std::size_t tcp_packet = 64 * 1024 + 128;

// ofi_rxm on verbs does not report the failure of an injected packet. Injection is faster only up to this
// size, which the NIC takes inline in the work request.
constexpr std::size_t verbs_inline = 192;

// With matching in hardware alone, a burst that exhausts the NIC's list entries stalls or aborts the job.
constexpr ProposedVariable cxi_proposed[] = {{"FI_CXI_RX_MATCH_MODE", ProposedValue::text, "hybrid"}};

// Each domain clears 1,024 buffers of this size as it opens, which takes 7 ms at the default of 16 KiB. They
// only hold tagged messages that arrive before their receives, and Moor posts the receive first.
constexpr ProposedVariable tcp_proposed[] = {{"FI_TCP_MAX_RX_SIZE", ProposedValue::text, "128"}};

// These two ignore the domain in the hints.
constexpr ProposedVariable opx_proposed[] = {{"FI_OPX_HFI_SELECT", ProposedValue::unit}};
constexpr ProposedVariable ucx_proposed[] = {
    {"UCX_NET_DEVICES", ProposedValue::device},
    {"FI_UCX_EP_FLUSH", ProposedValue::text, "0"},     // or closing waits even for a peer that is cut off
    {"FI_UCX_INJECT_LIMIT", ProposedValue::text, "0"}, // fi_inject blocks while the peer is busy
};

constexpr ProposedVariable psm3_proposed[] = {
    {"FI_PSM3_UUID", ProposedValue::user_uuid},
    {"FI_PSM3_CONN_TIMEOUT", ProposedValue::text, "120"}, // it then aborts, so the agents must report first
    {"FI_PSM3_NAME_SERVER", ProposedValue::text, "0"},    // a thread that listens on a TCP port
};

// libfabric's private OFI_MR_NOCACHE, which ofi_rxm passes on, and uses for its own buffers.
constexpr std::uint64_t verbs_no_cache = std::uint64_t{1} << 60;

// The first is only for verbs, and the last only for TCP.
constexpr WireVariable all_rxm_variables[] = {
    {"FI_VERBS_PREFER_XRC"},           {"FI_OFI_RXM_BUFFER_SIZE", false, "16384"},
    {"FI_OFI_RXM_ENABLE_DIRECT_SEND"}, {"FI_OFI_RXM_ENABLE_DYN_RBUF"},
    {"FI_OFI_RXM_ENABLE_PASSTHRU"},    {"FI_OFI_RXM_USE_RNDV_WRITE"},
    {"FI_OFI_RXM_EAGER_LIMIT", false},
};
constexpr auto verbs_rxm_variables = std::span(all_rxm_variables).first(std::size(all_rxm_variables) - 1);
constexpr auto tcp_rxm_variables = std::span(all_rxm_variables).subspan(1);
constexpr auto any_rxm_variables = verbs_rxm_variables.subspan(1);
constexpr WireVariable cxi_variables[] = {{"FI_CXI_OPTIMIZED_MRS"}};
constexpr WireVariable psm3_variables[] = {{"FI_PSM3_UUID", false}};

constexpr ProviderQuirks rxd_quirks = {.needs_progress_thread = true, .single_packet_messages = true};

// `net` is libfabric 1.17's name for what later became `tcp`.
constexpr Provider tcp_row(std::string_view name)
{
    return {
        .name = name,
        .fit_elsewhere = Fit::kernel,
        .protocol = "TCP",
        .addressing = Addressing::ip,
        .iface_variables = "FI_TCP_IFACE,FI_NET_IFACE",
        .intel_names = "tcp",
        .proposed_variables = tcp_proposed,
        .packet_size = tcp_packet,
        .wait_object = WaitObject::of_domain,
        .rma = RmaSupport::software,
        .quirks = {.has_resettable_sockets = true},
    };
}

// Over TCP and UDP, ofi_rxm and ofi_rxd report success for data that is lost. They cannot confirm an RMA
// write, so they count as having no RMA.
constexpr Provider tcp_rxm_row(std::string_view name, WaitObject wait_object)
{
    Provider row = tcp_row(name);
    row.has_rxm_pools = true;
    row.wire_variables = tcp_rxm_variables;
    row.packet_size = Provider().packet_size;
    row.wait_object = wait_object;
    row.rma = RmaSupport::none;
    row.quirks.unsafe_rendezvous = true;
    return row;
}

constexpr Provider provider_rows[] = {
    {
        .name = "efa",
        .nics = NicFamily::efa,
        .fit = Fit::own,
        .fit_elsewhere = Fit::rdma,
        .addressing = Addressing::opaque,
        .api_minor = 18, // with an older API it turns the NIC's RDMA off
        .offer_mr_local = false,
        .multi_receive = true,
        .nic_acks = true,
        .bulk = BulkMethod::tagged, // it caches only the registrations that it makes itself
        .last_threshold = std::size_t{1024} * 1024,
        .sends_ahead = true,
        .rma = RmaSupport::hardware,
        .quirks = {.opens_shm = true},
    },
    {
        .name = "cxi",
        .nics = NicFamily::slingshot,
        .fit = Fit::own,
        .fit_elsewhere = Fit::rdma,
        .addressing = Addressing::opaque,
        .proposed_variables = cxi_proposed,
        .wire_variables = cxi_variables,
        .multi_receive = true,
        .nic_acks = true,
        .bulk = BulkMethod::read, // it caches the keys of exposed memory
        .rma = RmaSupport::hardware,
        .nic_atomics = true,
    },
    {
        .name = "opx",
        .nics = NicFamily::omnipath,
        .fit = Fit::own,
        .fit_elsewhere = Fit::rdma,
        .addressing = Addressing::opaque,
        .domain_naming = DomainNaming::unit, // "hfi1" in 1.17, "ib0" until 2.5, and "hfi1_0" since
        .intel_names = "tmi",
        .proposed_variables = opx_proposed,
        .sends_ahead = true,
        .rma = RmaSupport::software,
    },
    {
        .name = "psm2",
        .nics = NicFamily::omnipath,
        .fit = Fit::own,
        .fit_elsewhere = Fit::rdma,
        .addressing = Addressing::opaque,
        .domain_naming = DomainNaming::unit,
        .intel_names = "tmi",
        .sends_ahead = true,
    },
    {
        .name = "psm3",
        .nics = NicFamily::intel_ethernet,
        .fit = Fit::own,
        .fit_elsewhere = Fit::doubtful, // it lists every NIC, and then fails on most
        .addressing = Addressing::opaque,
        .intel_names = "tmi",
        .proposed_variables = psm3_proposed,
        .wire_variables = psm3_variables,
        .sends_ahead = true,
        .rma = RmaSupport::software,
    },
    {
        .name = "verbs;ofi_rxm",
        .nics = NicFamily::verbs,
        .fit = Fit::own,
        .fit_elsewhere = Fit::rdma,
        .addressing = Addressing::ip_or_gid,
        .queue_pair_per_peer = true,
        .has_rxm_pools = true,
        .iface_variables = "FI_VERBS_IFACE",
        .intel_names = "ofa,dapl,mlx",
        .uncached_mr_flag = verbs_no_cache,
        .wire_variables = verbs_rxm_variables,
        .max_inject = verbs_inline,
        .multi_receive = true,
        .bounces_messages = true,
        .nic_acks = true,
        .wait_object = WaitObject::of_endpoint,
        .bulk = BulkMethod::read,
        .rma = RmaSupport::hardware,
        .reads_gpu_memory = true,
        .quirks = {.unsafe_close = true, .reports_verbs_status = true},
    },
    {
        .name = "ucx",
        .nics = NicFamily::mellanox,
        .fit = Fit::own,
        .fit_elsewhere = Fit::doubtful,
        .addressing = Addressing::opaque,
        .domain_naming = DomainNaming::shared,
        .intel_names = "mlx",
        .offer_mr_local = false,
        .proposed_variables = ucx_proposed,
        .sends_ahead = true,
        .rma = RmaSupport::none, // its keys are longer than 64 bits
    },
    tcp_row("net"),
    tcp_row("tcp"),
    tcp_rxm_row("net;ofi_rxm", WaitObject::none),
    tcp_rxm_row("tcp;ofi_rxm", WaitObject::of_endpoint),
    {
        .name = "verbs;ofi_rxd",
        .nics = NicFamily::verbs,
        .fit = Fit::datagrams,
        .fit_elsewhere = Fit::last_resort,
        .addressing = Addressing::opaque,
        .iface_variables = "FI_VERBS_IFACE",
        .intel_names = "ofa,dapl,mlx",
        .bulk = BulkMethod::packets,
        .quirks = {.needs_progress_thread = true,
                   .single_packet_messages = true,
                   .reports_verbs_status = true},
    },
    {
        .name = "udp;ofi_rxd",
        .fit_elsewhere = Fit::last_resort,
        .protocol = "UDP",
        .addressing = Addressing::ip,
        .iface_variables = "FI_UDP_IFACE",
        .bulk = BulkMethod::packets,
        .quirks = rxd_quirks,
    },
    {
        .name = "sockets", // deprecated, and it runs threads of its own
        .fit_elsewhere = Fit::last_resort,
        .protocol = "TCP",
        .addressing = Addressing::ip,
        .iface_variables = "FI_SOCKETS_IFACE",
    },
    {.name = "shm", .fit_elsewhere = Fit::unusable},
    {.name = "sm2", .fit_elsewhere = Fit::unusable},
};

// Old releases spell one provider "UDP".
bool same_name(std::string_view one, std::string_view other)
{
    return one.size() == other.size() && strncasecmp(one.data(), other.data(), one.size()) == 0;
}

// The core provider decides which NICs and addresses the stack uses, and the top layer how data moves.
Provider row_from_layers(std::string_view stack)
{
    Provider row;
    const Provider* core = std::ranges::find_if(
        provider_rows, [&](const Provider& known) { return same_name(core_of(known.name), core_of(stack)); });
    if (core != std::end(provider_rows)) {
        row = {.nics = core->nics,
               .fit = core->fit,
               .fit_elsewhere = core->fit_elsewhere,
               .protocol = core->protocol,
               .addressing = core->addressing,
               .domain_naming = core->domain_naming,
               .iface_variables = core->iface_variables};
    }
    if (stack.ends_with(";ofi_rxm")) {
        row.has_rxm_pools = true;
        row.wire_variables = any_rxm_variables;
    } else if (stack.ends_with(";ofi_rxd")) {
        row.fit = row.fit_elsewhere = std::max(row.fit_elsewhere, Fit::last_resort);
        row.bulk = BulkMethod::packets;
        row.quirks = rxd_quirks;
    }
    return row;
}

} // namespace

Provider provider_of(std::string_view stack)
{
    const Provider* row = std::ranges::find_if(
        provider_rows, [&](const Provider& known) { return same_name(known.name, stack); });
    return row != std::end(provider_rows) ? *row : row_from_layers(stack);
}

std::span<const Provider> provider_table()
{
    return provider_rows;
}

// The peers of ofi_rxd never notice a new endpoint, and it crashes on a datagram that is not its own.
// `sockets` has threads of its own on its connections.
bool can_repair_paths(std::string_view stack)
{
    return provider_of(stack).fit_elsewhere != Fit::last_resort;
}

std::string_view core_of(std::string_view stack)
{
    return stack.substr(0, stack.find(';'));
}

} // namespace moor::plan
