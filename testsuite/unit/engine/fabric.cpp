// The engine over real libfabric providers, on the loopback interface.
#include "link/ofi/fabric_link.hpp"
#include "link/ofi/library.hpp"
#include "testsuite/unit/engine/messages.hpp"
#include "testsuite/unit/link/loopback_rail.hpp"

#include <poll.h>

#include <csignal>
#include <deque>

using namespace moor;
using namespace moor::unit;

namespace {

const char* native_tcp()
{
    return link::ofi::library().version() < FI_VERSION(1, 18) ? "net" : "tcp";
}

// For a cluster of two.
Cluster::LinkMaker links_over(const std::string& provider)
{
    const auto addresses = std::make_shared<std::vector<plan::FabricAddress>>(2);
    const link::ofi::AddressBook book = {[=](PeerId peer) { return addresses->at(static_cast<Rank>(peer)); },
                                         [](PeerId) { return "the other"; }};
    return [=](Rank rank) {
        auto link = std::make_unique<link::ofi::FabricLink>(loopback_rail(provider), 2, book);
        addresses->at(rank) = link->address();
        return link;
    };
}

// Both ranks send more at once than the window and the preposted buffers hold, before either receives.
void exchange_over(const std::string& provider)
{
    Cluster cluster({0, 1}, {}, {}, links_over(provider));
    std::deque<Send> sends;
    std::minstd_rand random(1);
    for (int number = 0; number < 3000; number++) {
        const Bytes limit = number % 200 < 2 ? 4 * MiB : number % 10 < 2 ? 40 * KiB : 200;
        sends.emplace_back(cluster, number % 2, 1 - number % 2, 0, payload_of(number, random() % limit));
        cluster.step();
    }
    std::deque<Receive> receives;
    for (int number = 0; number < std::ssize(sends); number++) {
        receives.emplace_back(cluster, 1 - number % 2, number % 2, 0, std::ssize(sends[number].bytes));
    }
    for (int number = 0; number < std::ssize(sends); number++) {
        while (!sends[number].done || !receives[number].done) {
            cluster.step();
        }
        EXPECT(receives[number].holds(sends[number].bytes));
    }
}

// In the first round, what must wake the receiver is the request to connect.
void wake_over(const std::string& provider)
{
    Cluster cluster({0, 1}, {}, {}, links_over(provider));
    for (int round = 0; round < 20; round++) {
        cluster.run_until_quiet();
        const channel::WaitDescriptors links = cluster[1].channel().arm_links();
        EXPECT(links.count == 1 && links.covers_all_links && !cluster[1].progress());
        pollfd descriptor = {links.numbers[0], POLLIN, 0};
        EXPECT(poll(&descriptor, 1, 0) == 0);

        Receive receive(cluster, 1, 0, 0, 8);
        Send send(cluster, 0, 1, 0, payload_of(round, 8));
        while (poll(&descriptor, 1, 1) == 0) {
            cluster[0].progress();
        }
        while (!send.done || !receive.done) {
            cluster.step();
        }
        EXPECT(receive.holds(send.bytes));
    }
}

} // namespace

TEST(the_descriptor_of_a_tcp_link_is_readable_only_when_something_has_arrived)
{
    wake_over(native_tcp());
}

TEST(the_descriptor_of_a_link_under_rxm_is_readable_only_when_something_has_arrived)
{
    wake_over("tcp;ofi_rxm");
}

TEST(a_link_with_no_wait_object_is_known_to_need_polling)
{
    Cluster cluster({0, 1}, {}, {}, links_over("udp;ofi_rxd"));
    const channel::WaitDescriptors links = cluster[0].channel().arm_links();
    EXPECT(links.count == 0 && !links.covers_all_links);
}

TEST(mixed_traffic_crosses_the_native_tcp_provider)
{
    exchange_over(native_tcp());
}

TEST(mixed_traffic_crosses_tcp_under_rxm)
{
    exchange_over("tcp;ofi_rxm");
}

TEST(mixed_traffic_crosses_udp_under_rxd)
{
    exchange_over("udp;ofi_rxd");
}

TEST(an_unknown_provider_is_named_in_the_error)
{
    EXPECT_CONTAINS(error_of([] { link::ofi::Endpoint(loopback_rail("carrier_pigeon"), 1); }),
                    "provider carrier_pigeon on lo");
}

TEST(loading_libfabric_leaves_signal_handlers_alone)
{
    const auto handlers = [] {
        std::vector<void (*)(int)> all;
        for (int number = 1; number < SIGRTMIN; number++) {
            struct sigaction action = {};
            sigaction(number, nullptr, &action);
            all.push_back(action.sa_handler);
        }
        return all;
    };
    const auto before = handlers();
    const link::ofi::Endpoint endpoint(loopback_rail("tcp;ofi_rxm"), 1);
    EXPECT(handlers() == before);
}
