#include "runtime/runtime.hpp"

#include "client/agent_client.hpp"
#include "client/singleton.hpp"
#include "engine/network_failure.hpp"
#include "engine/progress_thread.hpp"
#include "link/ofi/domain_cache.hpp"
#include "link/ofi/fabric_link.hpp"
#include "link/ofi/library.hpp"
#include "link/rma_setting.hpp"
#include "plan/shared_settings.hpp"
#include "rpc/rank_env.hpp"
#include "runtime/ptracer.hpp"
#include "runtime/remote_jobs.hpp"
#include "runtime/routes.hpp"
#include "util/cpu_vendor.hpp"
#include "util/log.hpp"
#include "util/settings.hpp"

#include <algorithm>
#include <thread>

namespace moor::runtime {
namespace {

using namespace std::chrono_literals;

constexpr int port_attempts = 8;

// The interval at which open_network polls for the end of its temporary job.
constexpr Duration fence_poll_interval = 20ms;

// How long a failing rank waits before it aborts. A broken connection usually means that the peer died, and
// the peer's agent then reports the real cause.
constexpr Duration time_for_agents = 2s;

// The same for a job on several nodes. If this node's agent has died, the hub reports that once for all
// ranks, and has the launcher end them.
constexpr Duration time_for_hub = 6s;

std::uint16_t probe_port_of(const client::JobClient& job_client)
{
    return job_client.uses_network() ? dynamic_cast<const client::AgentClient&>(job_client).probe_port() : 0;
}

} // namespace

Runtime::Runtime() : job_client_(client::join_job()), process_(getpid())
{
    world_ = make_ref<comm::Group>(PeerId(0), identity().size);
    self_ = make_ref<comm::Group>(PeerId(identity().rank), 1);
}

Runtime::~Runtime() = default;

Runtime& Runtime::acquire()
{
    if (current_ == nullptr) {
        current_ = new Runtime();
        try {
            current_->open();
        } catch (const std::exception& error) {
            const PeerId self{static_cast<std::uint32_t>(current_->identity().rank)};
            abort(1, fmt::format("{} cannot start: {}", current_->describe(self), error.what()));
        }
        on_exit(at_exit, nullptr); // after libfabric has loaded, so that it runs before libfabric's own
    }
    if (current_->has_closed_links_) {
        fail("MPI cannot be taken up again this late in the process's exit");
    }
    if (current_->is_finalized_ || current_->is_idle_) {
        current_->is_finalized_ = current_->is_idle_ = false;
        current_->job_client_->rejoin();
        engine::start_watch(*current_->engine_);
    }
    current_->clients_++;
    return *current_;
}

void Runtime::open()
{
    const client::Identity& me = identity();
    wait_reporter_.emplace(*job_client_);
    is_reproducible_ = settings::flag(settings::reproducible);
    shares_memory_ = settings::flag(settings::shm);
    const engine::Tuning tuning = {
        .unexpected_limit = settings::integer(settings::unexpected_limit) * MiB,
        .single_copy = settings::flag(settings::single_copy),
        .ranks_on_node = static_cast<int>(job_client_->local_ranks().size()),
        .busy_wait = settings::flag(settings::busy_wait),
        .use_cells = is_amd_cpu(),
    };

    channel::Setup setup = {{me.job, me.token, me.size}, me.rank, {me.rank}, {}, {}};
    setup.min_rma_support = link::read_min_rma_support();
    if (const os::Descriptor memory = job_client_->take_shared_memory()) {
        setup.local_peers = job_client_->local_ranks();
        setup.memory = os::Mapping::shared(memory);
        if (tuning.single_copy) {
            name_launcher_as_ptracer();
        }
    } else {
        setup.memory = os::Mapping::anonymous(link::shm::segment_size(1));
    }
    if (job_client_->uses_network()) {
        fd_limit_.emplace(me.size - static_cast<Rank>(setup.local_peers.size()));
        link_timeout_ = std::chrono::seconds(settings::integer(settings::link_timeout));
        setup.first_rail = open_rail(*job_client_);
        setup.routes = make_routes(*job_client_);
    }
    engine_ =
        std::make_unique<engine::Engine>(std::move(setup), static_cast<engine::RuntimeHooks&>(*this), tuning);
    engine::start_watch(*engine_);
}

link::ofi::AddressBook Runtime::address_book()
{
    return {[this](PeerId peer) {
                return is_foreign(peer) ? remote_jobs_->address_of(peer)
                                        : job_client_->address_of(static_cast<Rank>(peer));
            },
            [this](PeerId peer) { return describe(peer); }};
}

std::unique_ptr<JobRoutes> Runtime::make_routes(client::JobClient& job_client)
{
    if (!plan::can_repair_paths(first_rail_.provider)) {
        return nullptr;
    }
    auto routes = std::make_unique<JobRoutes>(
        dynamic_cast<client::AgentClient&>(job_client), *domains_,
        JobRoutes::Process{identity().size, address_book(),
                           [this](PeerId peer) { return remote_jobs_->signal_address_of(peer); },
                           [this](const std::string& reason) {
                               job_client_->abort(
                                   1, fmt::format("{} {}", describe(PeerId(identity().rank)), reason));
                           }});
    signal_address_ = routes->signal_address();
    return routes;
}

std::unique_ptr<link::Link> Runtime::open_rail(client::JobClient& job_client)
{
    // Load libfabric while the agents are still probing, unless its queues depend on what they
    // choose.
    if (!link::ofi::do_pools_depend_on_rails()) {
        link::ofi::library(identity().size);
    }
    const std::vector<plan::Rail> rails = job_client.await_rails();
    link::ofi::library(identity().size, rails);
    plan::Rail rail = rails.at(0);

    std::unique_ptr<link::ofi::FabricLink> link;
    for (int attempt = 1; !link; attempt++) {
        try {
            domains_ = std::make_unique<link::ofi::DomainCache>();
            link = std::make_unique<link::ofi::FabricLink>(domains_->open(rail), identity().size,
                                                           address_book());
        } catch (const link::ofi::FabricError& error) {
            // The agent has probed this rail, so these errors can only mean that another process took the
            // port.
            const bool is_taken = error.code == FI_EADDRINUSE || error.code == FI_ENODATA;
            if (!is_taken || rail.address.empty() || attempt == port_attempts) {
                throw;
            }
            rail.address = job_client.next_address();
        }
    }
    first_rail_ = {rail.provider, rail.domain, rail.interface, link->address()};
    fabric_settings_ = plan::shared_fabric_settings(os::own_environment(), rail.provider);
    job_client.publish_address(first_rail_.address);
    return link;
}

const std::string& Runtime::agent_socket()
{
    if (identity().agent_socket.empty()) { // the engine keeps its original job id
        job_client_ = client::start_singleton_job(rpc::own_network_options());
        wait_reporter_.emplace(*job_client_);
    }
    return identity().agent_socket;
}

RemoteJobs& Runtime::remote_jobs()
{
    if (!remote_jobs_) {
        const std::vector<std::uint64_t> host_ids = job_client_->host_ids();
        const std::uint64_t host_id = host_ids.at(plan::index_of(job_client_->node_of(identity().rank)));
        const channel::JobTable::Job& job = engine_->jobs().own_job();
        link_timeout_ = std::chrono::seconds(settings::integer(settings::link_timeout));
        remote_jobs_ = std::make_unique<RemoteJobs>(
            *engine_,
            ProcessAddress{job.id, job.token, job.size, identity().rank, node_name(), host_id, shares_memory_,
                           is_reproducible_, first_rail_,
                           first_rail_.provider.empty() ? std::uint16_t{0} : probe_port_of(*job_client_),
                           fabric_settings_, signal_address_},
            host_ids, link_timeout_);
    }
    return *remote_jobs_;
}

void Runtime::update_fd_limit()
{
    if (!first_rail_.provider.empty()) {
        fd_limit_.emplace(static_cast<Rank>(engine_->jobs().size()));
    }
}

// A temporary singleton job chooses and probes the network. The preferred rail is passed as the site's
// default, so that it cannot override the user's settings.
void Runtime::open_network(const plan::Rail& preferred, bool spans_nodes)
{
    if (!first_rail_.provider.empty()) {
        return;
    }
    rpc::NetworkOptions options = rpc::own_network_options();
    if (!preferred.provider.empty()) {
        options.plugstack_arguments.push_back("provider=" + preferred.provider);
        options.plugstack_arguments.push_back("iface=" + preferred.interface);
    }
    try {
        using NetworkScope = rpc::SpawnInfo::NetworkScope;
        const auto network_job = client::start_singleton_job(options, spans_nodes ? NetworkScope::other_nodes
                                                                                  : NetworkScope::own_node);
        std::unique_ptr<link::Link> link = open_rail(*network_job);
        std::unique_ptr<JobRoutes> routes = make_routes(*network_job);
        if (routes) {
            routes->forget_agent();
        }
        engine_->channel().start_network(std::move(link), std::move(routes));
        remote_jobs().set_rail(first_rail_, probe_port_of(*network_job), fabric_settings_, signal_address_);
        engine_->waiter().add_remote_jobs(0, 0);
        engine::start_watch(*engine_);
        network_job->enter_fence();
        while (!network_job->await_fence(fence_poll_interval)) {
        }
    } catch (const Error& error) {
        first_rail_ = engine_->channel().uses_network() ? first_rail_ : plan::Rail{};
        fail("it finds no network by which to reach the other job: {}", error.what());
    }
}

std::string Runtime::node_name() const
{
    return job_client_->node_name(job_client_->node_of(identity().rank));
}

NodeId Runtime::node_of(PeerId peer) const
{
    return is_foreign(peer) ? remote_jobs_->node_of(peer) : job_client_->node_of(static_cast<Rank>(peer));
}

comm::Comm Runtime::make_comm(engine::Context context, Ref<const comm::Group> local,
                              Ref<const comm::Group> remote)
{
    const bool reproducible = is_reproducible(*local) || (remote && is_reproducible(*remote));
    return {*engine_, context, std::move(local), std::move(remote), reproducible};
}

bool Runtime::is_reproducible(const comm::Group& group) const
{
    bool is_any = is_reproducible_;
    for (Rank rank = 0; remote_jobs_ && !is_any && rank < group.size(); rank++) {
        is_any = is_foreign(group.peer(rank)) && remote_jobs_->is_reproducible(group.peer(rank));
    }
    return is_any;
}

std::string Runtime::describe(PeerId peer) const
{
    if (is_foreign(peer)) {
        return remote_jobs_->describe(peer);
    }
    return fmt::format("rank {} on {}", static_cast<Rank>(peer), job_client_->node_name(node_of(peer)));
}

void Runtime::report_stalled_path(PeerId peer, bool has_worked)
{
    fd_limit_->check(Duration::zero());
    if (is_foreign(peer)) {
        remote_jobs_->suspect_path(peer, has_worked);
    } else {
        job_client_->report_suspect_path(static_cast<Rank>(peer), has_worked);
    }
}

void Runtime::check_alive()
{
    if (!is_finalized_) {
        job_client_->poll_agent();
    }
    if (!job_client_->exited_ranks().empty()) {
        engine_->channel().forget_exited(job_client_->exited_ranks());
    }
    if (remote_jobs_) {
        engine_->channel().release_unused_segments();
        remote_jobs_->check_watches();
        remote_jobs_->check_paths();
    }
    if (fd_limit_) {
        fd_limit_->check(link_timeout_);
    }
}

void Runtime::report_wait(const engine::WaitState& wait, Instant now)
{
    if (!is_finalized_) {
        wait_reporter_->observe(*engine_, wait, now);
    }
}

void Runtime::report_fault(const link::Fault& fault)
{
    try {
        if (fd_limit_) {
            fd_limit_->check(Duration::zero());
        }
        if (job_client_->uses_network()) {
            wait_reporter_->report_fault(*engine_, fault, describe(engine_->self()));
        }
    } catch (const Error&) { // the fault has another cause, which fail_job finds
    }
}

void Runtime::fail_job(std::string_view reason)
{
    std::string message(reason);
    try {
        if (fd_limit_) {
            fd_limit_->check(Duration::zero());
        }
        std::this_thread::sleep_for(job_client_->uses_network() ? time_for_hub : time_for_agents);
    } catch (const Error& cause) {
        message = cause.what();
    }
    abort_job(message);
}

void Runtime::abort_job(std::string_view reason)
{
    abort(1, fmt::format("{}: {}", describe(engine_->self()), reason));
}

} // namespace moor::runtime
