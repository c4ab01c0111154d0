// The provider table: all that Moor knows about each of libfabric's provider stacks. No other code compares a
// provider's name. It asks for the row, and tests a column.
#pragma once

#include "plan/rma_support.hpp"

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace moor::plan {

// The NICs that a stack was written for.
enum class NicFamily : std::uint8_t { none, verbs, mellanox, intel_ethernet, omnipath, efa, slingshot };

// How well a stack suits an interface, best first.
enum class Fit : std::uint8_t {
    own,         // the RDMA provider that was written for this NIC
    rdma,        // another provider that bypasses the kernel
    datagrams,   // it bypasses the kernel, but software makes its datagrams reliable
    kernel,      // TCP
    doubtful,    // psm3 on a NIC that is not Intel's, or a provider that Moor does not know
    last_resort, // sockets, and UDP
    unusable,    // it does not leave the node
};

enum class Addressing : std::uint8_t {
    unknown,   // only its fi_getinfo entries show which
    ip,        // an IP address and a port, which the plan chooses
    opaque,    // the provider chooses, and the ranks exchange the result
    ip_or_gid, // as `ip`, but a rail with no address uses the port's GID (FI_SOCKADDR_IB), which is opaque
};

// How the name of a domain leads to a NIC.
enum class DomainNaming : std::uint8_t {
    device, // the name of the RDMA device or of the netdev, perhaps with a suffix: "mlx5_0-dgram"
    unit,   // the name ends in the NIC's unit number, or else it stands for all NICs of the family
    shared, // one domain for all NICs of the family
};

// How the data of a large message moves.
enum class BulkMethod : std::uint8_t {
    packets, // in packets, as small messages do
    tagged,  // fi_tsend into a posted fi_trecv
    read,    // the receiver reads from the sender's memory
};

// How a link gets a descriptor on which a thread can sleep; see link/ofi/wait_object.hpp.
enum class WaitObject : std::uint8_t {
    none,
    of_domain,   // the wait object of any completion queue watches all the sockets of the domain
    of_endpoint, // only that of a queue or a counter that is bound to the endpoint does
};

// An environment variable that the link sets for the provider, unless the user has set it.
struct ProposedVariable {
    enum class Value : std::uint8_t {
        text,      // `text`
        user_uuid, // a UUID that all of the user's jobs share, so that they can connect
        device,    // the rail's RDMA device and port: "mlx5_0:1"
        unit,      // the unit number of the rail's device: "1" for hfi1_1
    };

    const char* name = "";
    Value value = Value::text;
    const char* text = "";
};

// An environment variable that changes a provider's wire protocol. If two ranks differ in it, the provider
// either does not notice or refuses the connection without a message.
struct WireVariable {
    const char* name = "";
    bool is_flag = true;            // or else a number or text
    const char* default_value = ""; // empty if it depends on libfabric's release
};

// Faults and habits of providers that the link works around.
struct ProviderQuirks {
    // It resends lost packets only while it is polled, so a thread must poll it, under FI_THREAD_SAFE.
    bool needs_progress_thread = false;

    // A message longer than the inject size is not safe.
    bool single_packet_messages = false;

    // It crashes if a connection closes in the middle of its own rendezvous, which must be turned off.
    bool unsafe_rendezvous = false;

    // Its completions must be drained, and its queue pairs stopped, before the endpoint is closed.
    bool unsafe_close = false;

    // A failed completion is FI_EIO or FI_ECANCELED, with the NIC's ibv_wc_status in prov_errno.
    bool reports_verbs_status = false;

    // It has one TCP socket for each peer, and connects again once that has been reset.
    bool has_resettable_sockets = false;

    // Without FI_REMOTE_COMM in the hints, it opens a shared-memory provider as well.
    bool opens_shm = false;
};

struct Provider {
    std::string_view name = {}; // as libfabric spells it; empty for a stack that is not in the table

    // Choosing.
    NicFamily nics = NicFamily::none;
    Fit fit = Fit::doubtful;           // on a NIC of that family
    Fit fit_elsewhere = Fit::doubtful; // on any other interface
    std::string_view protocol = {};    // "TCP" or "UDP" if it goes through the kernel's IP stack
    Addressing addressing = Addressing::unknown;
    DomainNaming domain_naming = DomainNaming::device;
    bool queue_pair_per_peer = false; // each connection takes one of the NIC's queue pairs
    bool has_rxm_pools = false;       // see plan/rxm_pools.hpp; they are pinned if it is an RDMA provider

    // Other software's settings, in lists with commas.
    std::string_view iface_variables = {}; // libfabric's variables that name its interface
    std::string_view intel_names = {};     // the values of I_MPI_OFI_PROVIDER and I_MPI_FABRICS that mean it

    // Opening.
    int api_minor = 11;         // the link asks for API 1.N, or for the library's version if that is older
    bool offer_mr_local = true; // FI_MR_LOCAL in the hints. Some providers then turn off their MR cache.
    std::uint64_t uncached_mr_flag = 0; // makes fi_mr_reg bypass the MR cache
    std::span<const ProposedVariable> proposed_variables = {};
    std::span<const WireVariable> wire_variables = {};

    // Moving data.
    std::size_t packet_size = std::size_t{16} * 1024; // with Moor's headers
    std::size_t max_inject = SIZE_MAX; // the largest packet to inject, if the provider allows as much
    bool multi_receive = false;        // FI_MULTI_RECV works, and takes a burst better than single receives
    bool bounces_messages = false;     // it copies a message at both ends, but not an RMA write with data
    bool nic_acks = false;             // the peer's NIC acknowledges a send, with no help from its process
    WaitObject wait_object = WaitObject::none;
    BulkMethod bulk = BulkMethod::tagged;
    std::size_t last_threshold = std::size_t{128} * 1024; // its own protocol is the same for all longer data
    bool sends_ahead = false; // a tagged transfer has its own rendezvous, so post it with the RTS
    RmaSupport rma = RmaSupport::none;
    bool nic_atomics = false; // the target's NIC does FI_ATOMIC operations

    // With FI_HMEM in its domain alone, its bulk reads reach GPU memory. They make no CUDA call, its cache
    // notices when such memory is freed, and host traffic takes the same path as without.
    bool reads_gpu_memory = false;

    ProviderQuirks quirks = {};
};

// The stack's row. A stack that is not in the table gets a cautious one, made from its layers.
Provider provider_of(std::string_view stack);

// Of two stacks with the same Fit, the earlier is the better.
std::span<const Provider> provider_table();

bool can_repair_paths(std::string_view stack);

std::string_view core_of(std::string_view stack); // "verbs" for "verbs;ofi_rxm"

} // namespace moor::plan
