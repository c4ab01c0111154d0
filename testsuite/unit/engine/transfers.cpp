#include "datatype/construct.hpp"
#include "testsuite/unit/engine/messages.hpp"

#include <deque>
#include <thread>

using namespace moor;
using namespace moor::engine;
using namespace moor::unit;

TEST(messages_around_every_protocol_switch_arrive_whether_or_not_they_were_expected)
{
    std::vector<Bytes> sizes;
    for (const Bytes edge : {Bytes{40}, KiB - 40, Bytes{3000}, 8 * KiB - 40, 16 * KiB}) {
        for (Bytes size = edge - 40; size <= edge + 40; size++) {
            sizes.push_back(size);
        }
    }
    sizes.push_back(MiB + 1);
    on_every_path([&](Cluster& cluster) {
        for (const Bytes size : sizes) {
            Receive early(cluster, 1, 0, 1, size);
            Send first(cluster, 0, 1, 1, payload_of(1, size));
            Send second(cluster, 0, 1, 2, payload_of(2, size),
                        size % 2 ? SendMode::synchronous : SendMode::standard);
            cluster.run_until([&] { return cluster[1].probe({{}, 0, 2}).has_value(); });
            Receive late(cluster, 1, 0, 2, size);
            cluster.run_until([&] { return first.done && second.done && early.done && late.done; });
            EXPECT(early.holds(first.bytes) && late.holds(second.bytes));
        }
    });
}

TEST(a_rank_can_send_to_itself)
{
    on_every_path([](Cluster& cluster) {
        for (const Bytes size : {Bytes{0}, Bytes{8}, MiB}) {
            Send send(cluster, 1, 1, 5, payload_of(1, size));
            Receive receive(cluster, 1, 1, 5, size);
            cluster.run_until([&] { return send.done && receive.done; });
            EXPECT(receive.holds(send.bytes));
        }
    });
}

TEST(a_synchronous_send_waits_for_its_receive)
{
    on_every_path([](Cluster& cluster) {
        for (const Bytes size : {0, 8}) {
            Send send(cluster, 0, 1, 0, payload_of(1, size), SendMode::synchronous);
            cluster.run_until_quiet();
            EXPECT(!send.done);
            Receive receive(cluster, 1, 0, 0, size);
            cluster.run_until([&] { return send.done; });
            EXPECT(receive.holds(send.bytes));
        }
    });
}

TEST(a_truncated_receive_takes_what_fits_and_frees_the_sender)
{
    on_every_path([](Cluster& cluster) {
        for (const auto& [size, capacity] : {std::pair<Bytes, Bytes>{8, 3}, {MiB, 70000}, {MiB, 0}}) {
            Send send(cluster, 0, 1, 0, payload_of(1, size));
            Receive receive(cluster, 1, 0, 0, capacity);
            cluster.run_until([&] { return send.done && receive.done; });
            EXPECT(receive.status.outcome == Outcome::truncated && receive.status.sent_size == size);
            EXPECT(receive.holds(payload_of(1, capacity)));
            EXPECT(send.status.outcome == Outcome::success);
        }
    });
}

TEST(scattered_data_arrives_in_its_places_and_leaves_the_gaps_alone)
{
    on_every_path([](Cluster& cluster) {
        for (const Count count : {3, 50000}) {
            const auto triple = datatype::contiguous(datatype::layout_of(datatype::Element::byte), 3);
            const auto three_of_five = datatype::resized(*triple, 0, 5);
            const auto payload = payload_of(1, 5 * count);
            std::vector<std::byte> into(5 * count);
            Transfer send;
            Transfer receive;
            cluster[0].start_send(send, PeerId(1), {{}, 0, 0}, three_of_five->buffer(payload.data(), count));
            cluster[1].start_receive(receive, {{}, 0, 0}, three_of_five->buffer(into.data(), count));
            cluster.run_until([&] { return send.done && receive.done; });
            for (Count index = 0; index < 5 * count; index++) {
                EXPECT(into[index] == (index % 5 < 3 ? payload[index] : std::byte{0}));
            }
        }
    });
}

TEST(a_cancelled_receive_leaves_the_message_for_the_next)
{
    on_every_path([](Cluster& cluster) {
        Receive cancelled(cluster, 1, any_source, 0, 8);
        Receive kept(cluster, 1, any_source, 0, 8);
        cluster[1].cancel(cancelled);
        EXPECT(cancelled.done && cancelled.status.outcome == Outcome::cancelled);
        Send send(cluster, 0, 1, 0, payload_of(1, 8));
        cluster.run_until([&] { return kept.done; });
        EXPECT(kept.holds(send.bytes));
    });
}

TEST(a_send_is_either_cancelled_or_received_and_never_both)
{
    on_every_path([](Cluster& cluster) {
        for (int head_start = 0; head_start < 40; head_start++) {
            Send send(cluster, 0, 1, head_start, payload_of(1, 100 * KiB));
            cluster[0].cancel(send);
            for (int step = 0; step < head_start; step++) {
                cluster.step();
            }
            Receive receive(cluster, 1, 0, head_start, 100 * KiB);
            cluster.run_until_quiet();
            EXPECT(send.done);
            EXPECT(send.status.outcome == Outcome::cancelled ? !receive.done : receive.holds(send.bytes));
            EXPECT(head_start < 39 || send.status.outcome == Outcome::cancelled);
            cluster[1].cancel(receive);
        }
    });
}

TEST(a_message_of_a_matched_probe_matches_nothing_else)
{
    on_every_path([](Cluster& cluster) {
        Send first(cluster, 0, 1, 0, payload_of(1, MiB));
        Send second(cluster, 0, 1, 0, payload_of(2, 8));
        cluster.run_until_quiet();
        UnexpectedMessage* probed = cluster[1].matched_probe({{}, any_source, any_tag});
        EXPECT(probed != nullptr && probed->status().size == MiB);
        Receive other(cluster, 1, 0, 0, MiB);
        EXPECT(other.holds(second.bytes));

        std::vector<std::byte> into(MiB);
        Transfer receive;
        cluster[1].start_receive(receive, *probed, datatype::plain_bytes(into.data(), MiB));
        cluster.run_until([&] { return receive.done && first.done; });
        EXPECT(into == first.bytes);
    });
}

TEST(a_callback_runs_from_progress_and_not_from_the_start)
{
    Cluster cluster({0, 0});
    Transfer send;
    send.on_done = [](Request& request) { request.status.tag = 99; };
    cluster[0].start_send(send, PeerId(1), {}, {});
    EXPECT(!send.done && send.status.tag == 0);
    cluster[0].progress();
    EXPECT(send.done && send.status.tag == 99);
}

TEST(random_traffic_among_uneven_nodes_arrives_whole_and_in_order)
{
    for (unsigned seed = 1; seed <= 40; seed++) {
        const Tuning tuning = {
            .unexpected_limit = 64 * KiB, .single_copy = seed % 2 == 0, .use_cells = seed % 4 < 2};
        Cluster cluster({0, 1, 0, 2, 0}, NetworkModel::adverse(seed), tuning);
        std::minstd_rand random(seed);
        constexpr Bytes largest = 40000;

        // The nth receive of a route must get the nth send's bytes, whichever of them starts first.
        struct Route {
            std::deque<Send> sends;
            std::deque<Receive> receives;
        };
        std::vector<Route> routes(25);
        const auto add_send = [&](int route) {
            const Bytes size = random() % (random() % 4 == 0 ? largest : 100);
            const auto mode = random() % 5 == 0 ? SendMode::synchronous : SendMode::standard;
            const auto tag = static_cast<int>(random() % 3);
            routes[route].sends.emplace_back(cluster, route / 5, route % 5, tag, payload_of(random(), size),
                                             mode, tag == 0);
        };
        const auto add_receive = [&](int route) {
            routes[route].receives.emplace_back(cluster, route % 5, route / 5, any_tag, largest);
        };
        for (int action = 0; action < 1000; action++) {
            const auto route = static_cast<int>(random() % 25);
            random() % 2 == 0 ? add_send(route) : add_receive(route);
            cluster[static_cast<Rank>(random() % 5)].progress();
        }
        for (int route = 0; route < 25; route++) {
            while (routes[route].sends.size() != routes[route].receives.size()) {
                routes[route].sends.size() < routes[route].receives.size() ? add_send(route)
                                                                           : add_receive(route);
            }
        }
        cluster.run_until_quiet();
        for (const Route& route : routes) {
            for (std::size_t index = 0; index < route.sends.size(); index++) {
                EXPECT(route.sends[index].done && route.receives[index].holds(route.sends[index].bytes));
            }
        }
    }
}

TEST(packets_without_the_jobs_token_are_ignored)
{
    Cluster cluster({0, 1});
    struct {
        channel::WireHeader header = {Cluster::token + 1, 0, 0, 0, 0, protocol::eager, channel::wire_version};
        Envelope envelope;
    } packet;
    const auto bytes = std::as_bytes(std::span(&packet, 1));
    cluster.network().inject(1, bytes);
    cluster.network().inject(1, bytes.first(5));
    cluster.run_until_quiet();
    EXPECT(!cluster[1].probe({}));

    packet.header.token = Cluster::token;
    cluster.network().inject(1, bytes);
    cluster.run_until([&] { return cluster[1].probe({}).has_value(); });
}

TEST(a_path_that_drops_packets_is_reported_and_a_healthy_one_is_not)
{
    Cluster cluster({0, 1, 2});
    cluster.network().drop_incoming(2);
    Send healthy(cluster, 0, 1, 0, payload_of(1, 8));
    Send lost(cluster, 0, 2, 0, payload_of(1, 8));
    while (cluster.stalled_peers.empty()) {
        std::this_thread::sleep_until(cluster[0].next_path_check());
        cluster[0].request_path_check();
        cluster.run_until_quiet();
    }
    EXPECT(cluster.stalled_peers == std::vector{PeerId(2)});
}

TEST(contexts_are_distinct_whoever_makes_them)
{
    Cluster cluster({0, 0, 1});
    std::vector<Context> made = {cluster[0].world_context()};
    for (int index = 0; index < 30; index++) {
        const Context context = cluster[index % 3].new_context();
        for (std::uint64_t sub = 0; sub < Context::subcontexts; sub++) {
            EXPECT(std::find(made.begin(), made.end(), context.subcontext(sub)) == made.end());
            made.push_back(context.subcontext(sub));
        }
    }
}
