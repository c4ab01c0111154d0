// A trial libfabric endpoint that pings other nodes, and echoes their pings.
#pragma once

#include "link/ofi/endpoint.hpp"
#include "prober/messages.hpp"

#include <deque>
#include <list>
#include <map>

namespace moor::prober {

// Each ping is sent twice: first small, and after that reply has arrived, larger than any link's MTU.
class EchoEndpoint {
public:
    struct Ping {
        enum class Stage { small, large, answered };

        rpc::ProbeTarget target;
        Stage stage = Stage::small;
        bool reached_wrong_peer = false;
        int error = 0; // the provider's last error, as a positive code
    };

    EchoEndpoint(const plan::Rail& rail, std::uint32_t scope, std::size_t peers, ProbeId probe_id,
                 int round_id);
    EchoEndpoint(const EchoEndpoint&) = delete;
    ~EchoEndpoint() { endpoint_.close(); }

    const plan::FabricAddress& address() const { return address_; }

    void add_ping(const rpc::ProbeTarget& target);
    const std::deque<Ping>& pings() const { return pings_; }

    // Makes progress, and returns whether any operation completed. Throws a FabricError if the endpoint
    // itself has failed.
    bool poll();

private:
    struct Header;

    struct Operation {
        fi_context2 context = {}; // must be first: a completion returns its address
        std::vector<std::byte> buffer;
        link::ofi::Registration registration;
        enum class Role { idle, receive, send } role = Role::idle;
        bool is_posted = false;
        Instant not_before = {};
        fi_addr_t peer = FI_ADDR_UNSPEC;
        std::size_t size = 0;
        Ping* ping = nullptr; // null for a reply
    };

    Operation& take_operation();
    void send(const Header& header, std::size_t size, const plan::FabricAddress& to, Ping* ping);
    void send_ping(std::uint32_t number);
    void post(Operation& operation);
    void retry(Operation& operation, int error);
    void receive(std::span<const std::byte> message);
    void on_reply(const Header& header, std::size_t size);

    link::ofi::Endpoint endpoint_;
    plan::FabricAddress address_;
    std::uint32_t scope_;
    ProbeId probe_id_;
    int round_id_;
    std::size_t large_size_;
    std::list<Operation> operations_;
    std::map<plan::FabricAddress, fi_addr_t> peers_;
    std::deque<Ping> pings_;
};

} // namespace moor::prober
