// The wire-up runs in rounds. In each, every member does a local step, its leader gathers the results and
// exchanges them with the other leader, and both broadcast them. So all members make the same decisions, and
// an error at one fails the call at all.
//
//   round       local step                                           when
//   addresses   listens for a segment, and contributes its address   always
//   addresses   opens a network, if the groups need one              until every member has one
//   status      each node's first process sends out a new segment    if the groups span jobs
//   status      maps that segment                                    if the groups span jobs
//   last        adds the other processes to the engine               always
#include "dpm/wireup.hpp"

#include "dpm/blocking.hpp"
#include "link/shm/endpoint.hpp"
#include "os/fd_exchange.hpp"
#include "os/random.hpp"
#include "os/unix_socket.hpp"
#include "plan/shared_settings.hpp"
#include "runtime/remote_jobs.hpp"

#include <algorithm>
#include <array>

namespace moor::dpm {
namespace {

using runtime::ProcessAddress;

// What one member, or one whole group, contributes to a round.
struct Contribution {
    std::vector<ProcessAddress> addresses = {};
    std::string error = {};
    int error_code = WireupError::no_code;
    engine::Context context = {}; // a leader's proposal for the intercommunicator

    void fields(auto& visit) { visit.all(addresses, error, error_code, context.origin, context.serial); }
};

using BothGroups = std::array<Contribution, 2>; // the local group's, then the remote group's

std::string segment_socket_of(const ProcessAddress& process)
{
    return fmt::format("moor/segment/{:016x}", process.socket_id);
}

bool has_network(const ProcessAddress& process)
{
    return !process.rail.provider.empty();
}

// For detecting that another thread's wire-up has overlapped this one.
int wireups_under_way = 0;
std::uint64_t wireups_begun = 0;

class InterJobWireup {
public:
    InterJobWireup(runtime::Runtime& runtime, comm::Comm& local, Rank leader, const LeaderExchange& exchange)
        : runtime_(runtime),
          local_(local),
          leader_(leader),
          exchange_(exchange),
          began_alone_(wireups_under_way++ == 0),
          number_(++wireups_begun)
    {
    }

    InterJobWireup(const InterJobWireup&) = delete;
    ~InterJobWireup() { wireups_under_way--; }

    comm::Comm run();

private:
    enum class Round { addresses, status, last };

    void run_round(Round round, const std::function<void()>& step);
    Contribution run_step(Round round, const std::function<void()>& step);
    std::vector<Encoded> gather(const Encoded& own);
    BothGroups exchange_with_leader(const std::vector<Encoded>& members, bool is_last);
    void merge_addresses(const BothGroups& groups);

    void open_networks(bool spans_nodes);
    void require_same_network() const;

    void find_local_peers();
    void send_segment() const;
    void receive_segment();
    void add_segment();

    runtime::Runtime& runtime_;
    comm::Comm& local_;
    Rank leader_;
    const LeaderExchange& exchange_;
    bool began_alone_;
    std::uint64_t number_;

    ProcessAddress own_;
    std::vector<ProcessAddress> members_; // of both groups, in the same order at all of them
    std::span<const ProcessAddress> remote_;
    engine::Context context_;

    os::Descriptor segment_listener_;
    std::vector<const ProcessAddress*> local_peers_; // itself included; empty if none is of another job
    bool has_new_local_peers_ = false;
    std::unique_ptr<link::shm::Endpoint> endpoint_;
};

comm::Comm InterJobWireup::run()
{
    run_round(Round::addresses, [&] {
        own_ = runtime_.remote_jobs().own_address();
        own_.socket_id = os::random_number();
        segment_listener_ = os::listen_abstract(segment_socket_of(own_));
    });
    const auto any_member = [&](auto test) { return std::ranges::any_of(members_, test); };
    const bool spans_jobs = any_member([&](const auto& member) { return member.job != own_.job; });
    const bool spans_nodes = any_member([&](const auto& member) { return member.host_id != own_.host_id; });
    const bool needs_network =
        spans_jobs && (spans_nodes || any_member([](const auto& member) { return !member.shares_memory; }));
    if (needs_network) {
        open_networks(spans_nodes);
        require_same_network();
    }
    runtime::RemoteJobs& remote_jobs = runtime_.remote_jobs();
    if (spans_jobs) {
        find_local_peers();
        run_round(Round::status, [&] { send_segment(); });
        run_round(Round::status, [&] { receive_segment(); });
    }
    run_round(Round::last, [&] {
        for (const ProcessAddress& member : members_) {
            remote_jobs.add_process(member);
        }
        add_segment();
        runtime_.update_fd_limit();
    });

    const auto remote = make_ref<comm::Group>();
    for (const ProcessAddress& member : remote_) {
        remote->append(remote_jobs.add_process(member));
    }
    comm::Comm joined = runtime_.make_comm(context_, local_.local_group(), remote);
    if (needs_network) {
        remote_jobs.verify_paths([&] { run_collective(joined, coll::barrier); });
    }
    return joined;
}

void InterJobWireup::run_round(Round round, const std::function<void()>& step)
{
    const std::vector<Encoded> members = gather(encode(run_step(round, step)));
    Encoded result =
        members.empty() ? Encoded() : encode(exchange_with_leader(members, round == Round::last));
    broadcast_vector(local_, result, leader_);

    const auto groups = decode<BothGroups>(result);
    for (const Contribution& group : groups) {
        if (!group.error.empty()) {
            throw WireupError(group.error_code, group.error);
        }
    }
    if (round == Round::addresses) {
        merge_addresses(groups);
    }
}

Contribution InterJobWireup::run_step(Round round, const std::function<void()>& step)
{
    try {
        step();
        if (round != Round::addresses) {
            return {};
        }
        const std::uint64_t socket_id = own_.socket_id;
        own_ = runtime_.remote_jobs().own_address(); // it may have a network by now
        own_.socket_id = socket_id;
        return {{own_}};
    } catch (const Error& error) {
        return {{}, fmt::format("{}: {}", runtime_.describe(runtime_.engine().self()), error.what())};
    }
}

// Returns every member's bytes at the leader, and nothing elsewhere.
std::vector<Encoded> InterJobWireup::gather(const Encoded& own)
{
    const bool is_leader = local_.rank() == leader_;
    const std::uint64_t own_size = own.size();
    std::vector<std::uint64_t> sizes(is_leader ? local_.size() : 1);
    run_collective(local_, coll::gather, buffer_of(&own_size),
                   coll::Blocks{buffer_of(sizes.data()), sizeof own_size}, leader_);

    std::vector<Encoded> members(is_leader ? local_.size() : 0);
    std::vector<datatype::Buffer> blocks;
    for (std::size_t rank = 0; rank < members.size(); rank++) {
        members[rank].resize(sizes[rank]);
        blocks.push_back(buffer_of(members[rank]));
    }
    run_collective(local_, coll::gatherv, buffer_of(own), coll::Blocks(std::move(blocks)), leader_);
    return members;
}

BothGroups InterJobWireup::exchange_with_leader(const std::vector<Encoded>& members, bool is_last)
{
    Contribution ours = {.context = runtime_.engine().new_context()};
    for (const Encoded& bytes : members) {
        auto member = decode<Contribution>(bytes);
        ours.addresses.insert(ours.addresses.end(), member.addresses.begin(), member.addresses.end());
        if (ours.error.empty()) {
            ours.error = std::move(member.error);
        }
    }
    try {
        auto theirs = decode<Contribution>(exchange_(encode(ours), is_last && ours.error.empty()));
        return {std::move(ours), std::move(theirs)};
    } catch (const WireupError& error) {
        return {Contribution{{}, error.what(), error.code}};
    } catch (const Error& error) {
        return {Contribution{{}, error.what()}};
    }
}

// The lesser of the two proposed contexts is used, and its group comes first.
void InterJobWireup::merge_addresses(const BothGroups& groups)
{
    const bool is_first = std::is_lt(groups[0].context <=> groups[1].context);
    const Contribution& first = groups[is_first ? 0 : 1];
    const Contribution& second = groups[is_first ? 1 : 0];
    context_ = first.context;
    members_ = first.addresses;
    members_.insert(members_.end(), second.addresses.begin(), second.addresses.end());
    remote_ = std::span(members_).subspan(is_first ? first.addresses.size() : 0, groups[1].addresses.size());
}

// A job on one node has no network until it needs one. It then prefers the network of a member that has one.
// If no member has, the first chooses, and the others follow in the next round.
void InterJobWireup::open_networks(bool spans_nodes)
{
    while (!std::ranges::all_of(members_, has_network)) {
        const auto example = std::ranges::find_if(members_, has_network);
        run_round(Round::addresses, [&] {
            if (example != members_.end()) {
                runtime_.open_network(example->rail, spans_nodes);
            } else if (members_.front().socket_id == own_.socket_id) {
                runtime_.open_network({}, spans_nodes);
            }
        });
    }
}

void InterJobWireup::require_same_network() const
{
    const ProcessAddress& first = members_.front();
    for (const ProcessAddress& member : members_) {
        if (member.rail.provider != first.rail.provider ||
            member.rail.address.size() != first.rail.address.size()) {
            throw WireupError(
                WireupError::no_code,
                fmt::format("the jobs use different networks: provider {} over {} for rank {} on {}, "
                            "and provider {} over {} for rank {} on {}\n"
                            "  try: the same MOOR_PROVIDER and MOOR_IFACE for both",
                            first.rail.provider, first.rail.interface, first.rank, first.node_name,
                            member.rail.provider, member.rail.interface, member.rank, member.node_name));
        }
        if (const auto difference =
                plan::find_difference({first.rank, first.node_name, first.fabric_settings},
                                      {member.rank, member.node_name, member.fabric_settings})) {
            throw WireupError(WireupError::no_code, fmt::format("the jobs set up provider {} differently: {}",
                                                                member.rail.provider, *difference));
        }
    }
}

void InterJobWireup::find_local_peers()
{
    bool has_other_jobs = false;
    for (const ProcessAddress& member : members_) {
        if (member.host_id == own_.host_id && member.shares_memory && own_.shares_memory) {
            local_peers_.push_back(&member);
            if (member.job != own_.job) {
                const auto peer = runtime_.engine().jobs().find({member.job, member.rank});
                has_other_jobs = true;
                has_new_local_peers_ =
                    has_new_local_peers_ || !peer || !runtime_.remote_jobs().shares_memory_with(*peer);
            }
        }
    }
    if (!has_other_jobs) {
        local_peers_.clear();
    }
}

// The node's first process creates the segment, and sends it to every local peer, including itself.
void InterJobWireup::send_segment() const
{
    if (local_peers_.empty() || local_peers_.front()->socket_id != own_.socket_id) {
        return;
    }
    const os::Descriptor memory =
        os::create_memfd(link::shm::segment_size(static_cast<int>(local_peers_.size())));
    for (const ProcessAddress* peer : local_peers_) {
        os::send_fd(os::connect_abstract(segment_socket_of(*peer)), memory);
    }
}

void InterJobWireup::receive_segment()
{
    if (local_peers_.empty()) {
        return;
    }
    const os::Descriptor memory = os::accept_fd(segment_listener_);
    if (!memory) {
        fail_system("cannot receive shared memory from the other job (see ulimit -n)");
    }
    const auto own = std::ranges::find(local_peers_, own_.socket_id, &ProcessAddress::socket_id);
    endpoint_ = std::make_unique<link::shm::Endpoint>(os::Mapping::shared(memory),
                                                      static_cast<int>(local_peers_.size()),
                                                      static_cast<int>(own - local_peers_.begin()));
}

// Local peers that already share a segment keep using it, and the new one is dropped. That is unsafe if
// wire-ups have overlapped: a peer may have finished them in another order, and may write to the new segment.
void InterJobWireup::add_segment()
{
    const bool has_overlapped = !began_alone_ || number_ != wireups_begun;
    if (!endpoint_ || (!has_new_local_peers_ && !has_overlapped)) {
        return;
    }
    std::vector<PeerId> peers;
    peers.reserve(local_peers_.size());
    for (const ProcessAddress* peer : local_peers_) {
        peers.push_back(runtime_.remote_jobs().add_process(*peer));
    }
    runtime_.remote_jobs().add_segment(std::move(endpoint_), std::move(peers));
}

} // namespace

comm::Comm connect_groups(runtime::Runtime& runtime, comm::Comm& local, Rank leader,
                          const LeaderExchange& exchange)
{
    return InterJobWireup(runtime, local, leader, exchange).run();
}

} // namespace moor::dpm
