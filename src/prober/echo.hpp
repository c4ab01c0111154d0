// A trial endpoint that asks other nodes to echo messages, and echoes theirs.
#pragma once

#include "link/ofi/endpoint.hpp"
#include "prober/messages.hpp"

#include <deque>
#include <list>
#include <map>

namespace moor::prober {

// Each question goes out twice: small, and once that has come back, larger than any link's MTU.
class Echo {
public:
    struct Question {
        enum class Stage { small, large, answered };

        rpc::ProbeTarget target;
        Stage stage = Stage::small;
        bool met_stranger = false;
        int error = 0; // the provider's last, as a positive code
    };

    Echo(const plan::Rail& rail, std::uint32_t scope, std::size_t peers, ProbeId badge, int wave);
    Echo(const Echo&) = delete;
    ~Echo() { endpoint_.close(); }

    const plan::FabricAddress& address() const { return address_; }

    void ask(const rpc::ProbeTarget& target);
    const std::deque<Question>& questions() const { return questions_; }

    // Whether anything happened. Throws a FabricError if the endpoint itself is at fault.
    bool poll();

private:
    struct Header;

    struct Operation {
        fi_context2 context = {}; // first, because completions give its address
        std::vector<std::byte> buffer;
        link::ofi::Registration registration;
        enum class Role { idle, receive, send } role = Role::idle;
        bool is_posted = false;
        Instant not_before = {};
        fi_addr_t peer = FI_ADDR_UNSPEC;
        std::size_t size = 0;
        Question* question = nullptr; // none for an echo
    };

    Operation& take_operation();
    void send(const Header& header, std::size_t size, const plan::FabricAddress& to, Question* question);
    void put(std::uint32_t number);
    void post(Operation& operation);
    void retry(Operation& operation, int error);
    void receive(std::span<const std::byte> message);
    void hear_echo(const Header& header, std::size_t size);

    link::ofi::Endpoint endpoint_;
    plan::FabricAddress address_;
    std::uint32_t scope_;
    ProbeId badge_;
    int wave_;
    std::size_t large_size_;
    std::list<Operation> operations_;
    std::map<plan::FabricAddress, fi_addr_t> peers_;
    std::deque<Question> questions_;
};

} // namespace moor::prober
