#include "plan/fault_table.hpp"

#include "plan/providers.hpp"

#include <fmt/core.h>
#include <infiniband/verbs.h>
#include <rdma/fi_errno.h>

#include <system_error>

namespace moor::plan {
namespace {

struct Remedy {
    const char* cause;
    const char* advice;
};

constexpr Remedy harmless = {"", ""};
constexpr Remedy bad_path = {
    "a bad cable, transceiver or switch port between the two, or the other node has failed",
    "moorctl doctor on both nodes; reseat or replace the cable of a port whose error counters rise"};
constexpr Remedy lost_link = {"a cable that is loose or broken, or a switch port that was shut down",
                              "rdma link on that node, and check the cable and the switch port"};
constexpr Remedy bad_nic = {
    "a fault in the card, its firmware or its PCI slot",
    "read dmesg on that node, and keep jobs off it until the card has been reset or replaced"};
constexpr Remedy bad_buffer = {
    "a buffer was freed or unmapped during its transfer, or libfabric's cache of registrations is stale",
    "check that buffers outlive their requests; FI_MR_CACHE_MAX_COUNT=0 turns the cache off"};
constexpr Remedy other_end = {"the rank at the other end failed first, or its card did",
                              "look for an earlier message about that rank, and read dmesg on its node"};
constexpr Remedy mismatch = {"the nodes differ in their release of libfabric, or in its FI_ settings",
                             "moorctl doctor on both nodes, which compares them"};
constexpr Remedy bad_request = {
    "the link went down under a transfer, or the driver and libfabric do not suit each other",
    "rdma link and dmesg on that node; FI_LOG_LEVEL=warn shows what the provider objects to"};
constexpr Remedy full_queue = {"more peers sent at once than the completion queue was sized for",
                               "unset FI_UNIVERSE_SIZE, or set it to the number of ranks"};
constexpr Remedy readdressed = {
    "the subnet manager or an administrator has reconfigured the port",
    "read the subnet manager's log; jobs that start from now on are not affected"};
constexpr Remedy no_device = {
    "the port is down or has no IP address, this user cannot open /dev/infiniband, or libfabric lacks the "
    "provider",
    "moorctl doctor on that node, which tells these apart"};
constexpr Remedy no_route = {"a link is down, or a route is missing",
                             "ip route get with the other node's address, and moorctl doctor on both nodes"};
constexpr Remedy bad_setting = {
    "an FI_ setting asks for more than the device has, or the provider cannot "
    "drive this card",
    "unset the FI_ variables; FI_LOG_LEVEL=warn shows what the provider objects to"};
constexpr Remedy no_access = {"the device file has the wrong permissions, or a container or cgroup hides it",
                              "let jobs read and write the files in /dev/infiniband"};

struct Diagnosis {
    int number;
    const char* name;
    const char* meaning;
    Remedy remedy;
};

#define MOOR_CODE(name) name, #name

constexpr Diagnosis fabric_errors[] = {
    {MOOR_CODE(FI_ENOMEM),
     "memory could not be allocated or locked",
     {"the limit on locked memory (ulimit -l) is too low; the node need not be short of memory",
      "LimitMEMLOCK=infinity for the slurmd service, and PropagateResourceLimitsExcept=MEMLOCK in "
      "slurm.conf"}},
    {MOOR_CODE(FI_ENODATA), "no provider can serve this interface", no_device},
    {MOOR_CODE(FI_ENODEV), "the device is missing, or has no IP address", no_device},
    {MOOR_CODE(FI_EADDRNOTAVAIL), "the address is not, or no longer, this interface's", no_device},
    {MOOR_CODE(FI_EACCES), "the device may not be used", no_access},
    {MOOR_CODE(FI_EPERM), "the device may not be used", no_access},
    {MOOR_CODE(FI_EINVAL), "the device refused a size or an option", bad_setting},
    {MOOR_CODE(FI_ENOSYS), "the provider lacks a function", bad_setting},
    {MOOR_CODE(FI_EOPNOTSUPP), "the device lacks a function", bad_setting},
    {MOOR_CODE(FI_EMFILE),
     "the process has no file descriptor left",
     {"the limit on open files (ulimit -n) is too low", "a higher LimitNOFILE for the slurmd service"}},
    {MOOR_CODE(FI_EADDRINUSE),
     "the port is taken",
     {"another program listens in the job's range of ports",
      "another range in MOOR_PORTS, or in ports= in plugstack.conf"}},
    {MOOR_CODE(FI_ECONNREFUSED),
     "the other end refused the connection, or never answered",
     {"the other rank has ended, or a firewall rejects its port; ofi_rxd also says this of a rank that has "
      "been stopped for two minutes",
      "look for an earlier message about that rank, and check the firewall on its node"}},
    {MOOR_CODE(FI_ECONNRESET), "the other end broke off the connection", other_end},
    {MOOR_CODE(FI_ECONNABORTED), "the connection was broken off", other_end},
    {MOOR_CODE(FI_ENOTCONN), "the connection has gone", other_end},
    {MOOR_CODE(FI_ESHUTDOWN), "the connection was closed", other_end},
    {MOOR_CODE(FI_ECANCELED), "the transfer was dropped along with its connection", other_end},
    {MOOR_CODE(FI_EREMOTEIO), "the other end could not finish the transfer", other_end},
    {MOOR_CODE(FI_ETIMEDOUT), "the other end stopped answering", bad_path},
    {MOOR_CODE(FI_EIO), "the transfer failed on its way", bad_path},
    {MOOR_CODE(FI_ECRC), "data was damaged on its way", bad_path},
    {MOOR_CODE(FI_EHOSTUNREACH), "the other node cannot be reached", no_route},
    {MOOR_CODE(FI_ENETUNREACH), "the other node's network cannot be reached", no_route},
    {MOOR_CODE(FI_ENETDOWN), "the link is down", lost_link},
    {MOOR_CODE(FI_ETRUNC), "a message was longer than its buffer", mismatch},
    {MOOR_CODE(FI_EMSGSIZE), "a message was longer than the provider takes", mismatch},
    {MOOR_CODE(FI_EOVERRUN), "a queue overflowed", full_queue},
    {MOOR_CODE(FI_EFAULT), "a buffer is not in memory that the card may use", bad_buffer},
    {MOOR_CODE(FI_EKEYREJECTED), "the key of a buffer was refused", bad_buffer},
};

// The statuses of reliable datagrams and memory windows are left out, since no provider uses either.
constexpr Diagnosis completion_statuses[] = {
    {MOOR_CODE(IBV_WC_LOC_LEN_ERR), "a message was longer than its buffer", mismatch},
    {MOOR_CODE(IBV_WC_LOC_QP_OP_ERR), "the card could not carry out a transfer", bad_request},
    {MOOR_CODE(IBV_WC_LOC_PROT_ERR), "the card may not use a buffer of this rank", bad_buffer},
    {MOOR_CODE(IBV_WC_WR_FLUSH_ERR),
     "the transfer was dropped because its connection had failed",
     {"the card gave up on an earlier transfer, as over a bad cable, or the other rank has ended",
      "look for an earlier message, and run moorctl doctor on both nodes"}},
    {MOOR_CODE(IBV_WC_BAD_RESP_ERR), "the other card's answer made no sense", other_end},
    {MOOR_CODE(IBV_WC_LOC_ACCESS_ERR), "the other end wrote to memory that was not open to it", bad_buffer},
    {MOOR_CODE(IBV_WC_REM_INV_REQ_ERR), "the other end refused the request, often as too long for its buffer",
     mismatch},
    {MOOR_CODE(IBV_WC_REM_ACCESS_ERR), "the other end refused access to its memory", bad_buffer},
    {MOOR_CODE(IBV_WC_REM_OP_ERR), "the other end could not carry out the transfer", other_end},
    {MOOR_CODE(IBV_WC_RETRY_EXC_ERR), "the other end stopped answering, and the card gave up resending",
     bad_path},
    {MOOR_CODE(IBV_WC_RNR_RETRY_EXC_ERR),
     "the other end had no buffer to receive into for too long",
     {"the other rank is stopped, or cannot lock more memory", "check that rank, and ulimit -l on its node"}},
    {MOOR_CODE(IBV_WC_REM_ABORT_ERR), "the other end gave up the transfer", other_end},
    {MOOR_CODE(IBV_WC_FATAL_ERR), "the card has failed", bad_nic},
    {MOOR_CODE(IBV_WC_RESP_TIMEOUT_ERR), "the other end's answer never came", bad_path},
    {MOOR_CODE(IBV_WC_GENERAL_ERR), "the card reported a fault that it did not name", bad_nic},
};

constexpr Diagnosis asynchronous_events[] = {
    {MOOR_CODE(IBV_EVENT_CQ_ERR), "a completion queue overflowed", full_queue},
    {MOOR_CODE(IBV_EVENT_QP_FATAL), "a connection failed beyond repair", bad_request},
    {MOOR_CODE(IBV_EVENT_QP_REQ_ERR), "the other end sent a request that made no sense", mismatch},
    {MOOR_CODE(IBV_EVENT_QP_ACCESS_ERR), "the other end reached for memory that was not open to it",
     bad_buffer},
    {MOOR_CODE(IBV_EVENT_COMM_EST), "a connection was made", harmless},
    {MOOR_CODE(IBV_EVENT_SQ_DRAINED), "a send queue has emptied", harmless},
    {MOOR_CODE(IBV_EVENT_PATH_MIG), "a connection moved to its other path", harmless},
    {MOOR_CODE(IBV_EVENT_PATH_MIG_ERR), "a connection could not move to its other path", bad_path},
    {MOOR_CODE(IBV_EVENT_DEVICE_FATAL), "the card has failed, or was removed", bad_nic},
    {MOOR_CODE(IBV_EVENT_PORT_ACTIVE), "the port is up", harmless},
    {MOOR_CODE(IBV_EVENT_PORT_ERR), "the port has lost its link", lost_link},
    {MOOR_CODE(IBV_EVENT_LID_CHANGE), "the port was given another address", readdressed},
    {MOOR_CODE(IBV_EVENT_PKEY_CHANGE), "the port's partitions were changed", harmless},
    {MOOR_CODE(IBV_EVENT_SM_CHANGE), "another subnet manager has taken over", harmless},
    {MOOR_CODE(IBV_EVENT_SRQ_ERR), "a shared receive queue has failed", bad_nic},
    {MOOR_CODE(IBV_EVENT_SRQ_LIMIT_REACHED), "a shared receive queue is running low", harmless},
    {MOOR_CODE(IBV_EVENT_QP_LAST_WQE_REACHED), "a connection has closed", harmless},
    {MOOR_CODE(IBV_EVENT_CLIENT_REREGISTER), "the subnet manager has restarted", harmless},
    {MOOR_CODE(IBV_EVENT_GID_CHANGE), "the port's addresses were changed", harmless},
    {MOOR_CODE(IBV_EVENT_WQ_FATAL), "a work queue has failed", bad_nic},
};

#undef MOOR_CODE

const Diagnosis* find_diagnosis(FaultCode code)
{
    const std::span<const Diagnosis> tables[] = {fabric_errors, completion_statuses, asynchronous_events};
    const std::span<const Diagnosis> table = tables[static_cast<std::size_t>(code.source)];
    const auto found = std::ranges::find(table, code.number, &Diagnosis::number);
    return found == table.end() ? nullptr : &*found;
}

} // namespace

std::string Finding::text() const
{
    return seen + (cause.empty() ? "" : "\n  likely cause: " + cause) +
           (advice.empty() ? "" : "\n  try: " + advice);
}

Finding describe_fault(FaultCode code)
{
    std::string seen = fmt::format("{} {}", name_of(code.source), code.number);
    if (const Diagnosis* known = find_diagnosis(code)) {
        return {fmt::format("{} ({}): {}", seen, known->name, known->meaning), known->remedy.cause,
                known->remedy.advice};
    }
    if (code.source == FaultSource::fabric && code.number < FI_ERRNO_OFFSET) {
        seen += ": " + std::generic_category().message(code.number);
    }
    return {seen, "", "FI_LOG_LEVEL=warn, and read dmesg on that node"};
}

bool is_harmful(FaultCode code)
{
    const Diagnosis* known = find_diagnosis(code);
    return known != nullptr ? *known->remedy.cause != '\0' : code.source != FaultSource::event;
}

// The verbs provider reports every failed completion as FI_EIO or FI_ECANCELED, and puts the NIC's
// ibv_wc_status in prov_errno.
FaultCode code_of_completion(std::string_view provider, int error, int provider_error)
{
    if (provider_of(provider).quirks.reports_verbs_status && (error == FI_EIO || error == FI_ECANCELED) &&
        provider_error > 0) {
        return {FaultSource::completion, provider_error};
    }
    return {FaultSource::fabric, std::abs(error)};
}

} // namespace moor::plan
