// A run's start-up, with this test in the role of two agents.
#include "hub/wireup.hpp"

#include "testsuite/unit/hub/simulated_job.hpp"
#include "testsuite/unit/unit.hpp"

using namespace moor;
using namespace moor::hub;
using namespace moor::hub::test;
using namespace std::chrono_literals;

namespace {

struct StartingJob : Simulator {
    JobLayout layout = layout_of(2);
    Wireup wireup{layout, {}, actions};

    // No trial endpoint can be opened on the interfaces that are `broken`.
    explicit StartingJob(const std::set<std::string>& broken)
    {
        on_message = [this, broken](const Message& message) {
            if (message.frame.kind == rpc::Kind::open_endpoints) {
                const auto open = message.frame.as<rpc::OpenEndpoints>();
                rpc::EndpointsOpened opened = {.round_id = round_id_ = open.round_id, .addresses = {{}}};
                if (broken.contains(open.nics.at(0).interface)) {
                    opened.failure = plan::FailedTrial{.detail = "fi_domain: No data available"};
                }
                send_from(*message.node, opened);
            } else if (message.frame.kind == rpc::Kind::probe_request) {
                send_from(*message.node, rpc::ProbeResult{round_id_});
            }
        };
        const plan::Job job = job_of(layout, RailSetup::standby);
        send_from(NodeId{1}, rpc::NodeDescription{job.nodes[1]});
        send_from(NodeId{0},
                  rpc::NodeDescription{.node = job.nodes[0], .policy = job.policy, .link_timeout = 1s});
        run_for(1s);
    }

    void send_from(NodeId node, const rpc::Packet& packet)
    {
        after(1ms, [this, node, packet] { wireup.receive(node, frame_of(packet)); });
    }

private:
    int round_id_ = 0;
};

} // namespace

TEST(the_plan_follows_one_round_and_the_address_table_follows_the_last_agents_addresses)
{
    StartingJob job({});
    EXPECT(job.sent(rpc::Kind::commit_plan).size() == 1 && job.reports.empty());
    const ProvedNetwork& network = job.wireup.network().value();
    EXPECT(network.paths.size() == 2 && network.link_timeout == 3s);
    EXPECT(network.next_round_id > job.sent<rpc::OpenEndpoints>().back().round_id);

    for (const NodeId node : job.layout.nodes()) {
        EXPECT(!job.wireup.take_address_table());
        job.send_from(node, rpc::PublishAddresses{});
        job.run_for(1s);
    }
    EXPECT(job.wireup.take_address_table() && !job.wireup.take_address_table());
}

TEST(start_up_falls_back_with_a_warning_when_the_best_network_fails)
{
    const StartingJob job({"ib0"});
    EXPECT(job.wireup.network().value().choice.nics(NodeId{0}).at(0).interface == "eno2");
    EXPECT_CONTAINS(job.reports.at(0).text, "falling back to");
}

TEST(start_up_ends_the_job_when_every_network_fails)
{
    const StartingJob job({"ib0", "eno2"});
    EXPECT(job.end && !job.wireup.network() && job.sent(rpc::Kind::commit_plan).empty());
    EXPECT_CONTAINS(job.end->text, "fi_domain: No data available");
}
