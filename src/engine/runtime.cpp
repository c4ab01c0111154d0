#include "engine/runtime.hpp"

#include "base/cpu.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "boot/member.hpp"
#include "boot/own_job.hpp"
#include "engine/kin.hpp"
#include "engine/rails.hpp"
#include "engine/severance.hpp"
#include "link/ofi/fabric_link.hpp"
#include "link/ofi/library.hpp"
#include "plan/shared_settings.hpp"

#include <algorithm>
#include <thread>

namespace moor::engine {
namespace {

using namespace std::chrono_literals;

constexpr int port_attempts = 8;

// Between looks at whether the job of one that found a network has ended.
constexpr Duration scout_patience = 20ms;

// A broken connection usually means that the peer died, and then its agent has the better story.
constexpr Duration time_for_agents = 2s;

// If it is this node's agent that has gone, the hub says so once for all ranks, and has the launcher end
// them.
constexpr Duration time_for_hub = 6s;

std::optional<link::Reach> read_least_reach()
{
    const std::string value = settings::text(settings::provider_rma);
    if (lowercase(value) == "auto") {
        return link::Reach::by_card;
    }
    const std::optional<bool> is_on = parse_flag(value);
    if (!is_on) {
        fail("{}={} is none of auto, on and off", settings::provider_rma.name, value);
    }
    return *is_on ? std::optional(link::Reach::by_software) : std::nullopt;
}

std::uint16_t probe_port_of(const boot::Membership& membership)
{
    return membership.uses_network() ? dynamic_cast<const boot::Member&>(membership).probe_port() : 0;
}

} // namespace

Runtime::Runtime() : membership_(boot::join_job()), process_(getpid())
{
    world_ = make_ref<Group>(PeerId(0), identity().size);
    self_ = make_ref<Group>(PeerId(identity().rank), 1);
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
    if (current_->has_left_ || current_->is_idle_) {
        current_->has_left_ = current_->is_idle_ = false;
        current_->membership_->rejoin();
    }
    current_->clients_++;
    return *current_;
}

void Runtime::open()
{
    const boot::Identity& me = identity();
    witness_.emplace(*membership_);
    is_reproducible_ = settings::flag(settings::reproducible);
    shares_memory_ = settings::flag(settings::shm);
    const Tuning tuning = {
        .unexpected_limit = settings::integer(settings::unexpected_limit) * MiB,
        .single_copy = settings::flag(settings::single_copy),
        .ranks_on_node = static_cast<int>(membership_->neighbours().size()),
        .passes_cells = is_amd_cpu(),
    };

    channel::Setup setup = {{me.job, me.token, me.size}, me.rank, {me.rank}, {}, {}};
    setup.least_reach = read_least_reach();
    if (const Descriptor memory = membership_->take_shared_memory()) {
        setup.neighbours = membership_->neighbours();
        setup.memory = Mapping::shared(memory);
    } else {
        setup.memory = Mapping::anonymous(link::shm::segment_size(1));
    }
    if (membership_->uses_network()) {
        descriptors_.emplace(me.size - static_cast<Rank>(setup.neighbours.size()));
        link_timeout_ = std::chrono::seconds(settings::integer(settings::link_timeout));
        setup.rails.push_back(open_rail(*membership_));
        setup.routes = routes_of(*membership_,
                                 {[this](PeerId peer) { return kin_->address_of(peer); },
                                  [this](PeerId peer) { return describe(peer); }},
                                 [this] {
                                     try {
                                         descriptors_->check(Duration::zero());
                                     } catch (const Error& cause) {
                                         give_up(cause.what());
                                     }
                                 });
    }
    engine_ = std::make_unique<Engine>(std::move(setup), static_cast<Surroundings&>(*this), tuning);
}

std::unique_ptr<link::Link> Runtime::open_rail(boot::Membership& membership)
{
    link::ofi::library(identity().size); // while the agents are still probing
    plan::Rail rail = membership.await_rails().at(0);

    const link::ofi::AddressBook book = {
        [this](PeerId peer) {
            return is_foreign(peer) ? kin_->address_of(peer)
                                    : membership_->address_of(static_cast<Rank>(peer));
        },
        [this](PeerId peer) { return describe(peer); },
    };
    std::unique_ptr<link::ofi::FabricLink> link;
    for (int attempt = 1; !link; attempt++) {
        try {
            link = std::make_unique<link::ofi::FabricLink>(rail, identity().size, book);
        } catch (const link::ofi::FabricError& error) {
            // The agent has proved this rail, so these can only mean that someone else took the port.
            const bool is_taken = error.code == FI_EADDRINUSE || error.code == FI_ENODATA;
            if (!is_taken || rail.address.empty() || attempt == port_attempts) {
                throw;
            }
            rail.address = membership.another_address();
        }
    }
    first_rail_ = {rail.provider, rail.domain, rail.interface, link->address()};
    fabric_settings_ = plan::shared_fabric_settings(boot::own_environment(), rail.provider);
    membership.announce(first_rail_.address);
    return link;
}

const std::string& Runtime::agent_socket()
{
    if (identity().agent_socket.empty()) { // the engine keeps the job's first name
        membership_ = boot::start_own_job(boot::own_wishes());
        witness_.emplace(*membership_);
    }
    return identity().agent_socket;
}

Kin& Runtime::kin()
{
    if (!kin_) {
        const std::vector<std::uint64_t> sites = membership_->sites();
        const std::uint64_t site = sites.at(plan::index_of(membership_->node_of(identity().rank)));
        const channel::Roster::Job& job = engine_->roster().own_job();
        link_timeout_ = std::chrono::seconds(settings::integer(settings::link_timeout));
        kin_ = std::make_unique<Kin>(
            *engine_,
            Card{job.id, job.token, job.size, identity().rank, node_name(), site, shares_memory_,
                 is_reproducible_, first_rail_,
                 first_rail_.provider.empty() ? std::uint16_t{0} : probe_port_of(*membership_),
                 fabric_settings_},
            sites, link_timeout_);
    }
    return *kin_;
}

void Runtime::expect_peers()
{
    if (!first_rail_.provider.empty()) {
        descriptors_.emplace(static_cast<Rank>(engine_->roster().size()));
    }
}

// A job of one, made for the purpose, chooses and proves the network. The model is only a preference, so that
// it cannot override the user.
void Runtime::open_network(const plan::Rail& model, bool spans_nodes)
{
    if (!first_rail_.provider.empty()) {
        return;
    }
    boot::Wishes wishes = boot::own_wishes();
    if (!model.provider.empty()) {
        wishes.site.push_back("provider=" + model.provider);
        wishes.site.push_back("iface=" + model.interface);
    }
    try {
        using Reach = boot::Lineage::Reach;
        const auto scout = boot::start_own_job(wishes, spans_nodes ? Reach::other_nodes : Reach::own_node);
        engine_->channel().add_rail(open_rail(*scout));
        kin().set_rail(first_rail_, probe_port_of(*scout), fabric_settings_);
        engine_->waiter().expect_other_jobs(0, 0);
        scout->begin_leaving();
        while (!scout->has_left(scout_patience)) {
        }
    } catch (const Error& error) {
        first_rail_ = engine_->channel().uses_network() ? first_rail_ : plan::Rail{};
        fail("it finds no network by which to reach the other job: {}", error.what());
    }
}

std::string Runtime::node_name() const
{
    return membership_->node_name(membership_->node_of(identity().rank));
}

NodeId Runtime::node_of(PeerId peer) const
{
    return is_foreign(peer) ? kin_->node_of(peer) : membership_->node_of(static_cast<Rank>(peer));
}

bool Runtime::is_reproducible(const Group& group) const
{
    bool is_any = is_reproducible_;
    for (Rank rank = 0; kin_ && !is_any && rank < group.size(); rank++) {
        is_any = is_foreign(group.peer(rank)) && kin_->is_reproducible(group.peer(rank));
    }
    return is_any;
}

std::string Runtime::describe(PeerId peer) const
{
    if (is_foreign(peer)) {
        return kin_->describe(peer);
    }
    return fmt::format("rank {} on {}", static_cast<Rank>(peer), membership_->node_name(node_of(peer)));
}

void Runtime::doubt_path(PeerId peer, bool has_worked)
{
    descriptors_->check(Duration::zero());
    if (is_foreign(peer)) {
        kin_->doubt_path(peer, has_worked);
    } else {
        membership_->doubt_path(static_cast<Rank>(peer), has_worked);
    }
}

void Runtime::check_alive()
{
    if (!has_left_) {
        membership_->check_alive();
    }
    if (!membership_->exited_ranks().empty()) {
        engine_->channel().forget_exited(membership_->exited_ranks());
    }
    if (kin_) {
        engine_->channel().release_annexes();
        kin_->check_lifelines();
        kin_->check_paths();
    }
    if (descriptors_) {
        descriptors_->check(link_timeout_);
    }
}

void Runtime::observe(const Focus& focus, Instant now)
{
    if (!has_left_) {
        witness_->observe(*engine_, focus, now);
    }
}

void Runtime::report_fault(const link::Fault& fault)
{
    try {
        if (descriptors_) {
            descriptors_->check(Duration::zero());
        }
        if (membership_->uses_network()) {
            witness_->report_fault(*engine_, fault, describe(engine_->self()));
        }
    } catch (const Error&) { // there is another cause, which give_up finds
    }
}

void Runtime::give_up(std::string_view reason)
{
    std::string story(reason);
    try {
        if (descriptors_) {
            descriptors_->check(Duration::zero());
        }
        std::this_thread::sleep_for(membership_->uses_network() ? time_for_hub : time_for_agents);
    } catch (const Error& cause) {
        story = cause.what();
    }
    abort_job(story);
}

void Runtime::abort_job(std::string_view reason)
{
    abort(1, fmt::format("{}: {}", describe(engine_->self()), reason));
}

} // namespace moor::engine
