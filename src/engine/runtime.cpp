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
#include <cstdio>
#include <cstdlib>
#include <thread>

namespace moor::engine {
namespace {

using namespace std::chrono_literals;

constexpr int port_attempts = 8;

// Between polls in the closing fence, where peers may still need acknowledgements. It grows with the wait.
constexpr Duration least_fence_patience = 1ms;
constexpr Duration most_fence_patience = 20ms;

// A broken connection usually means that the peer died, and then its agent has the better story.
constexpr Duration time_for_agents = 2s;

// If it is this node's agent that has gone, the hub says so once for all ranks, and has the launcher end
// them.
constexpr Duration time_for_hub = 6s;

// Messages that can never be delivered must not keep a rank from finalizing.
template <class Action>
void unless_severed(Engine& engine, Action action)
{
    try {
        if (!engine.is_severed()) {
            action();
        }
    } catch (const Severance&) { // the hub has reported it
    }
}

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
        while (!scout->has_left(most_fence_patience)) {
        }
    } catch (const Error& error) {
        first_rail_ = engine_->channel().uses_network() ? first_rail_ : plan::Rail{};
        fail("it finds no network by which to reach the other job: {}", error.what());
    }
}

void Runtime::release(Parting parting)
{
    const bool is_last = --clients_ == 0;
    if (is_last && (parting == Parting::together || exit_status_ == 0)) {
        leave();
    } else if (is_last) {
        go_idle();
    } else if (parting == Parting::together) { // other ranks may have no session open, and wait for this one
        pass_fence();
        membership_->rejoin();
    } else {
        unless_severed(*engine_, [this] {
            engine_->channel().send_receipts(); // for the ranks whose last session this is
            engine_->progress();
            engine_->flush_backlog();
        });
    }
    if (is_last && exit_status_) {
        prepare_for_exit();
    }
}

// A spawned job keeps its parent from one session to the next.
void Runtime::go_idle()
{
    // While this waits, another thread may open a session, and may finalize that too.
    const auto is_overtaken = [this] { return clients_ != 0 || is_idle_; };
    unless_severed(*engine_, [&] {
        channel::Channel& channel = engine_->channel();
        engine_->finish_sends();
        channel.ask_for_receipts();
        engine_->wait_until([&] {
            channel.send_receipts();
            return channel.has_all_receipts() || is_overtaken();
        });
        if (kin_ && !is_overtaken()) {
            kin_->part_with_all(identity().brood != 0 ? channel::Farewell::for_a_while
                                                      : channel::Farewell::for_good);
        }
    });
    if (is_overtaken()) {
        return;
    }
    if (kin_ && !engine_->is_severed()) {
        kin_->close_lifelines();
    }
    membership_->go_idle();
    is_idle_ = true;
}

// Nobody closes an endpoint until everybody's messages have been acknowledged, and everybody keeps
// polling until then: providers lose data that was sent just before a close.
void Runtime::leave()
{
    unless_severed(*engine_, [this] {
        engine_->drain();
        if (kin_) {
            kin_->part_with_all(channel::Farewell::for_good);
        }
    });
    if (kin_ && engine_->is_severed()) { // they would wait for this process for ever
        abort(1, "the job has lost its network while it was connected to others, and has been ended");
    }
    pass_fence();
    if (kin_) {
        kin_->close_lifelines();
    }
    has_left_ = true;
}

void Runtime::pass_fence()
{
    membership_->begin_leaving();
    Duration patience = Duration::zero();
    while (!membership_->has_left(patience)) {
        try {
            if (kin_) {
                kin_->check_lifelines();
            }
        } catch (const Error& error) {
            give_up(error.what());
        }
        witness_->observe(*engine_, {.manner = Focus::Manner::leaving}, Clock::now());
        bool has_moved = false;
        unless_severed(*engine_, [&] { has_moved = engine_->progress(); });
        patience = has_moved ? Duration::zero()
                             : std::clamp(patience * 9 / 8, least_fence_patience, most_fence_patience);
    }
    engine_->channel().note_fence();
}

// A rank that fails does not wait in the fence: the others may be waiting for it in another session.
void Runtime::at_exit(int status, void* /*unused*/)
{
    Runtime& runtime = *current_;
    if (runtime.process_ != getpid() || runtime.is_aborting_) {
        return;
    }
    runtime.exit_status_ = status;              // a static object's destructor may still finalize
    if (status != 0 && runtime.clients_ != 0) { // another thread may hold the lock
        return;
    }
    const Guard guard{Guard::Always()};
    try {
        if (runtime.clients_ == 0 && !runtime.has_left_ && status == 0) {
            runtime.leave();
        }
        if (runtime.clients_ == 0) {
            runtime.prepare_for_exit();
        }
    } catch (const std::exception& error) {
        abort(1, error.what());
    }
}

// The wait for spawned jobs comes after libfabric has been torn down, which its threads would not survive.
void Runtime::prepare_for_exit()
{
    if (engine_->channel().uses_network() && membership_->must_await_spawned_jobs()) {
        engine_->channel().close_links();
        has_closed_links_ = true;
    }
}

// It is registered as the library loads, so that it runs after the program's own handlers and destructors. A
// child may be waiting for what those write.
const int Runtime::last_exit_handler_ = on_exit(await_spawned_jobs, nullptr);

void Runtime::await_spawned_jobs(int status, void* /*unused*/)
{
    Runtime* runtime = current_;
    if (runtime == nullptr || runtime->process_ != getpid() || runtime->is_aborting_ ||
        !(runtime->has_left_ || runtime->is_idle_)) {
        return;
    }
    runtime->engine_->channel().close_annexes();
    if (runtime->membership_->must_await_spawned_jobs()) {
        fcloseall(); // in glibc it only flushes, as exit is about to, and the streams stay usable
    }
    if (const int failure = runtime->membership_->await_spawned_jobs(); failure != 0 && status == 0) {
        std::exit(failure); // glibc goes on with the handlers that are left
    }
}

void Runtime::abort(int status, std::string_view message)
{
    // An exit status has eight bits, and a failure must not look like success.
    const auto low_byte = static_cast<std::uint8_t>(status);
    status = low_byte == 0 && status != 0 ? 1 : low_byte;
    std::fflush(nullptr);
    if (current_ == nullptr) {
        report(message);
        _exit(status);
    }
    current_->is_aborting_ = true;
    current_->membership_->abort(status, message);
    __builtin_unreachable(); // GCC ignores [[noreturn]] on a virtual call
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
