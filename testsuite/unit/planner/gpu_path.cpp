// What the plan and the explanation make of the nodes' access to GPU memory.
#include "testsuite/unit/planner/machines.hpp"

using namespace moor;
using namespace moor::diagnose;
using namespace moor::plan;
using namespace moor::planner;

namespace {

NetworkChoice choice_with_gpus(const std::vector<GpuPath>& by_node)
{
    NetworkChoice choice(infiniband_cluster(static_cast<int>(by_node.size())).job());
    std::vector<Vote> votes;
    for (std::uint32_t node = 0; node < by_node.size(); node++) {
        votes.push_back({.node = NodeId{node}, .gpu_path = by_node[node]});
    }
    choice.count_votes(votes);
    return choice;
}

// For each node, "+" if its ranks ask for access to GPU memory, and "-" if not.
std::string nodes_that_ask(const NetworkChoice& choice)
{
    const Encoded image = choice.plan();
    const Plan plan(image);
    std::string marks;
    for (Rank rank = 0; rank < plan.placement().size(); rank += 2) {
        marks += plan.rail_of(rank).gpu_direct ? "+" : "-";
    }
    return marks;
}

} // namespace

TEST(a_job_without_gpus_asks_for_nothing_and_its_explanation_names_none)
{
    const NetworkChoice choice = choice_with_gpus({GpuPath::no_gpu, GpuPath::no_gpu});
    EXPECT_TEXT(nodes_that_ask(choice), "--");
    EXPECT_LACKS(explain_text(choice), "GPU");
    EXPECT(choice.job().rounds.back().votes.empty());
}

TEST(only_the_nodes_that_have_a_gpu_ask_for_access_to_it)
{
    const NetworkChoice choice = choice_with_gpus({GpuPath::direct, GpuPath::no_gpu, GpuPath::direct});
    EXPECT_TEXT(nodes_that_ask(choice), "+-+");
    EXPECT_CONTAINS(explain_text(choice), "GPU data  goes directly");
}

TEST(one_node_without_access_sends_all_through_the_host_and_is_named)
{
    const NetworkChoice choice = choice_with_gpus({GpuPath::direct, GpuPath::not_offered, GpuPath::no_cuda});
    EXPECT_TEXT(nodes_that_ask(choice), "---");
    EXPECT_CONTAINS(explain_text(choice), "through the host: verbs;ofi_rxm does not offer FI_HMEM on n2\n");
}

TEST(a_report_replays_the_access_to_gpu_memory)
{
    const NetworkChoice choice = choice_with_gpus({GpuPath::no_cuda, GpuPath::direct});
    const NetworkChoice replayed(read_report(explain_json(choice)));
    EXPECT(replayed.gpu_path() == GpuPath::no_cuda);
    EXPECT_CONTAINS(explain_text(replayed), "libfabric on n1 is older than 1.18 or cannot use CUDA");
}
