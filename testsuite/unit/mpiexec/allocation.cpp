// Slurm's variables: which job they belong to, which hosts they give, and which steps start the proxies
// there.
#include "slurm/allocation.hpp"
#include "hosts/host_list.hpp"
#include "mpiexec/env_forwarding.hpp"
#include "mpiexec/proxy_steps.hpp"
#include "rpc/task_variables.hpp"
#include "testsuite/unit/unit.hpp"

using namespace moor;
using hosts::HostList;

namespace {

using ProxySteps = std::vector<mpiexec::ProxyStep>;

os::Environment with(os::Environment environment, const os::Environment& entries)
{
    os::set_variables(environment, entries);
    return environment;
}

os::Environment ordinary_job()
{
    return {"SLURM_JOB_ID=7", "SLURM_JOB_NODELIST=n[1-3]", "SLURM_JOB_CPUS_PER_NODE=8(x3)",
            "SLURM_TASKS_PER_NODE=2(x2),1"};
}

os::Environment heterogeneous_job()
{
    return {"SLURM_JOB_ID=5",
            "SLURM_HET_SIZE=2",
            "SLURM_JOB_ID_HET_GROUP_0=5",
            "SLURM_JOB_NODELIST_HET_GROUP_0=a1",
            "SLURM_TASKS_PER_NODE_HET_GROUP_0=1",
            "SLURM_JOB_CPUS_PER_NODE_HET_GROUP_0=1",
            "SLURM_JOB_ID_HET_GROUP_1=6",
            "SLURM_JOB_NODELIST_HET_GROUP_1=b[1-2]",
            "SLURM_TASKS_PER_NODE_HET_GROUP_1=2(x2)",
            "SLURM_JOB_CPUS_PER_NODE_HET_GROUP_1=8(x2)",
            "SLURM_CPUS_PER_TASK_HET_GROUP_1=4"};
}

ProxySteps steps_for(const os::Environment& environment, const std::vector<std::string>& hosts,
                     std::string_view details = "")
{
    return mpiexec::plan_proxy_steps(slurm::Allocation::from(environment), hosts,
                                     mpiexec::parse_gpu_counts(details));
}

} // namespace

TEST(a_slurm_allocation_has_a_slot_for_each_task)
{
    os::Environment job = ordinary_job();
    EXPECT(hosts::slurm_hosts(job) == HostList{{"n1", 2}, {"n2", 2}, {"n3", 1}});
    os::set_variables(job, {"SLURM_TASKS_PER_NODE=1", "SLURM_STEP_NUM_TASKS=1", "SLURM_CPUS_PER_TASK=2"});
    EXPECT(hosts::slurm_hosts(job) == HostList{{"n1", 8}, {"n2", 8}, {"n3", 8}});
    EXPECT(slurm::default_universe(job, 2) == 12 && slurm::default_universe(job, 20) == 20);
    os::set_variable(job, "SLURM_STEP_NUM_TASKS", "2");
    EXPECT(hosts::slurm_hosts(job).empty());
    for (const char* text : {"x", "0", "2(x0)", "2(x3)(x4)", "1(x99999999999)"}) {
        EXPECT(slurm::parse_node_counts(text).empty());
    }
}

TEST(a_batch_script_is_no_task_of_the_step_that_submitted_it)
{
    const auto task =
        with(ordinary_job(), {"SLURM_STEP_ID=3", "SLURM_STEP_NUM_TASKS=4", "SLURM_GTIDS=0,1",
                              "SLURM_STEP_TASKS_PER_NODE=2(x2)", "PMIX_NAMESPACE=slurm.pmix.7.3"});
    EXPECT(slurm::Allocation::from(task).has_other_tasks() &&
           rpc::without_inherited_task_variables(task) == task);

    const auto script = with(task, {"SLURM_JOB_ID=8", "SLURM_GTIDS=0"});
    EXPECT(!slurm::Allocation::from(script).step && hosts::slurm_hosts(script).size() == 3);
    EXPECT(!os::get_variable(rpc::without_inherited_task_variables(script), "PMIX_NAMESPACE"));
}

TEST(a_heterogeneous_job_has_the_nodes_of_all_its_components_and_a_step_for_each)
{
    const auto job = heterogeneous_job();
    EXPECT(hosts::slurm_hosts(job) == HostList{{"a1", 1}, {"b1", 2}, {"b2", 2}});
    EXPECT(slurm::default_universe(job, 1) == 5);
    EXPECT(steps_for(job, {"b2", "a1"}) ==
           ProxySteps{{{"a1"}, {"--het-group=0"}}, {{"b2"}, {"--het-group=1"}}});
}

TEST(a_job_that_a_heterogeneous_one_has_submitted_has_only_its_own_nodes)
{
    const auto job = with(heterogeneous_job(), ordinary_job());
    EXPECT(hosts::slurm_hosts(job) == hosts::slurm_hosts(ordinary_job()));
    EXPECT(mpiexec::srun_environment(job) == ordinary_job());
}

TEST(the_proxies_request_the_gpus_of_all_the_tasks_on_their_nodes)
{
    constexpr std::string_view uneven =
        "   JOB_GRES=gpu:8\n"
        "     Nodes=n[1-2] CPU_IDs=0,2 Mem=0 GRES=gpu:a100:2(IDX:0,3),gpu:t4:1(IDX:1)\n"
        "     Nodes=n3 CPU_IDs=0 Mem=0 GRES=nic:1(IDX:0),gpu:2(IDX:0-1)\n";
    EXPECT(steps_for(ordinary_job(), {"n1", "n3"}, uneven) ==
           ProxySteps{{{"n1"}, {"--gpus=3"}}, {{"n3"}, {"--gpus=2"}}});
    EXPECT(steps_for(ordinary_job(), {"n1", "n3"}, "Nodes=n[1-3] CPU_IDs=0-3 Mem=0 GRES=gpu:4(IDX:0-3)") ==
           ProxySteps{{{"n1", "n3"}, {"--gres=gpu:4"}}});

    const auto newer = with(ordinary_job(), {"SLURM_TRES_PER_TASK=cpu=2,gres/gpu=1"});
    EXPECT(steps_for(newer, {"n1", "n3"}) == ProxySteps{{{"n1", "n3"}}});
    EXPECT(os::get_variable(mpiexec::srun_environment(newer), "SLURM_EXTERNAL_LAUNCHER") == "1");
    EXPECT(!os::get_variable(mpiexec::merge_exports(mpiexec::srun_environment(newer), newer, true),
                             "SLURM_EXTERNAL_LAUNCHER"));
}
