// What an engine can report about its waits, and what is left of it once the network has failed.
#include "testsuite/unit/engine/messages.hpp"

#include <thread>

using namespace moor;
using namespace moor::engine;
using namespace moor::unit;

TEST(the_pending_transfers_are_the_unmatched_receives_and_sends)
{
    on_every_path([](Cluster& cluster) {
        Receive first(cluster, 0, 1, 1, 8);
        Receive twin(cluster, 0, 1, 1, 8);
        Receive wild(cluster, 0, any_source, 2, 8);
        Send eager(cluster, 0, 1, 3, payload_of(1, 8));
        Send large(cluster, 0, 1, 4, payload_of(2, MiB));
        cluster.run_until_quiet();
        EXPECT(cluster[0].pending_transfers() == std::vector<const Transfer*>{&wild, &twin, &first, &large});
        EXPECT(cluster[1].pending_transfers().empty());
    });
}

// The sanitizers see it if a transfer that has been freed is touched.
TEST(a_failed_engine_refuses_all_work_and_forgets_its_transfers)
{
    on_every_path([](Cluster& cluster) {
        Engine& engine = cluster[0];
        {
            Send unexpected(cluster, 1, 0, 9, payload_of(1, 8));
            const auto receive = std::make_unique<Receive>(cluster, 0, 1, 1, 8);
            const auto send = std::make_unique<Send>(cluster, 0, 1, 2, payload_of(2, MiB));
            cluster.run_until_quiet();
            engine.fail_network("the cable is cut");
            EXPECT(error_of([&] { engine.wait(*receive); }) == "the cable is cut");
            EXPECT(error_of([&] { engine.cancel(*send); }) == "the cable is cut");
        }
        EXPECT(engine.pending_transfers().empty() && !engine.probe({{}, 1, 9}));
        EXPECT(!engine.try_send(PeerId{1}, {}, {}));
        EXPECT(error_of([&] { Send(cluster, 0, 1, 3, payload_of(3, 8)); }) == "the cable is cut");
        for (int turn = 0; turn < 2; turn++) {
            const auto receive = std::make_unique<Receive>(cluster, 0, 1, 1, 8);
            EXPECT(error_of([&] { engine.wait(*receive); }) == "the cable is cut");
        }
    });
}

TEST(among_several_jobs_a_first_connection_that_is_dropped_takes_no_message_with_it)
{
    for (const Rank unreachable : {0, 1}) {
        Cluster cluster({0, 1});
        cluster[0].channel().add_job({JobId(2), Cluster::token + 1, 1});
        cluster.network().drop_incoming(unreachable);
        const Send send(cluster, 0, 1, 1, payload_of(1, 8));
        const Receive receive(cluster, 1, 0, 1, 8);
        cluster.run_until_quiet();
        EXPECT(!send.done);

        cluster.network().repair(unreachable);
        while (!send.done || !receive.done) { // until the next probe
            std::this_thread::sleep_until(cluster[0].next_path_check());
            cluster[0].request_path_check();
            cluster.run_until_quiet();
        }
        EXPECT(receive.holds(payload_of(1, 8)));
    }
}

TEST(a_local_peer_cannot_read_by_cma_from_a_failed_engine)
{
    Cluster cluster({0, 0});
    Send send(cluster, 0, 1, 1, payload_of(1, MiB));
    cluster.run_until_quiet();
    cluster[0].fail_network("the cable is cut");
    const Receive receive(cluster, 1, 0, 1, MiB);
    EXPECT(!receive.done);
}

TEST(a_failed_engine_leaves_nothing_in_a_pair_slot)
{
    Cluster cluster({0, 0});
    std::byte ours{1};
    std::byte theirs{2};
    const auto exchange_at = [&](Rank rank) {
        return cluster[rank].try_pair_exchange(PeerId(1 - rank), {{}, 1 - rank, 1},
                                               datatype::plain_bytes(&ours, 1),
                                               datatype::plain_bytes(&theirs, 1));
    };
    const Send instead(cluster, 0, 1, 1, payload_of(1, 1));
    cluster[0].fail_network("the cable is cut");
    EXPECT(error_of([&] { exchange_at(0); }) == "the cable is cut");
    EXPECT(!exchange_at(1) && theirs == std::byte{2});
}
