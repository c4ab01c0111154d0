#include "agent/dry_run.hpp"

#include "agent/nic_assigner.hpp"
#include "agent/prober_manager.hpp"
#include "os/affinity.hpp"
#include "planner/gpu_locality.hpp"
#include "planner/make_record.hpp"
#include "planner/nic_assignment.hpp"
#include "survey/survey.hpp"

#include <csignal>

namespace moor::agent {
namespace {

// Calls libfabric through probers, as an agent does, so that a provider's crash or hang is reported like any
// other fault.
class FabricTester {
public:
    ProviderListing list_providers()
    {
        std::optional<ProviderListing> listing;
        probers_.list_providers([&](const ProviderListing& found) { listing = found; });
        while (!listing) {
            loop_.run_once();
        }
        return *listing;
    }

    plan::Vote try_proposal(const planner::NetworkChoice& choice)
    {
        opened_.reset();
        probers_.open({0, choice.provider(), choice.nics(NodeId{0})}, 0, {}, [this](const auto& result) {
            if (const auto* opened = std::get_if<rpc::EndpointsOpened>(&result)) {
                opened_ = *opened;
            }
        });
        while (!opened_) {
            loop_.run_once();
        }
        return {.node = NodeId{0}, .trial = opened_->failure, .gpu_path = opened_->gpu_path};
    }

private:
    os::EventLoop loop_;
    std::shared_ptr<ForkServer> server_ = std::make_shared<ForkServer>(
        loop_, getpid(), 0, std::bind_front(rpc::start_fork_server, rpc::CallerLocation::command));
    ProberManager probers_{loop_, server_, {0, os::own_environment()}, {}, 1};
    std::optional<rpc::EndpointsOpened> opened_;
};

// One task for each NIC, so that the table shows the CPUs and GPUs near each.
std::vector<plan::TaskBinding> tasks_near_nics(const plan::Inventory& inventory, const plan::Policy& policy)
{
    std::vector<plan::TaskBinding> tasks;
    const auto nics = planner::preferred_interfaces(inventory.interfaces, policy, 2);
    for (const plan::Interface* nic : nics) {
        tasks.push_back(
            {nic->nearby_cpus.empty() ? os::own_cpus() : nic->nearby_cpus[0], nic->short_name(), {}});
        for (int gpu = 0; gpu < std::ssize(inventory.gpus); ++gpu) {
            if (planner::is_nearest_to_gpu(*nic, nics, gpu)) {
                tasks.back().gpus.push_back(gpu);
            }
        }
    }
    return tasks;
}

} // namespace

planner::NetworkChoice dry_run_choice(plan::PolicySources sources, const std::string& node_name,
                                      survey::NodeSnapshot* snapshot)
{
    sources.environment = os::own_environment();
    sources.other_gpu_vendor = [] { return os::other_gpu_vendor(); };
    plan::Policy policy = plan::read_policy(sources);
    policy.explain = plan::Explain::text;

    FabricTester tester;

    const Instant start = Clock::now();
    plan::Inventory inventory = survey::read_node(policy, launcher_addresses(sources.environment));
    survey::add_gpus(inventory, policy);
    inventory.name = node_name.empty() ? inventory.name : node_name;
    const Instant surveyed = Clock::now();
    const ProviderListing listing = tester.list_providers();
    const Instant listed = Clock::now();

    const std::vector<plan::TaskBinding> tasks = tasks_near_nics(inventory, policy);
    plan::NodeRecord record = planner::make_record(inventory, listing.entries, policy, tasks);
    record.error = listing.error;
    record.lock_limit = listing.lock_limit;
    record.provider_hint = listing.hint;
    if (snapshot != nullptr) {
        snapshot->entries = listing.entries;
        snapshot->lock_limit = record.lock_limit;
        snapshot->error = listing.error;
    }
    planner::NetworkChoice choice({.policy = policy,
                                   .placement = plan::Placement::blocks(std::vector<int>(1, tasks.size())),
                                   .nodes = {record},
                                   .hypothetical = true});
    while (choice.state() == planner::NetworkChoice::State::probing) {
        const std::vector<plan::Vote> votes = {tester.try_proposal(choice)};
        if (votes[0].is_yes()) {
            choice.note_gpu_path(votes);
            break;
        }
        choice.count_votes(votes);
    }
    choice.add_phase("survey", surveyed - start);
    choice.add_phase("libfabric", listed - surveyed);
    choice.add_phase("trial", Clock::now() - listed);
    return choice;
}

} // namespace moor::agent
