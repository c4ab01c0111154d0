// An introduction goes in rounds, in each of which every member of both groups hears from all the others.
// So all take the same decisions, and the trouble of one fails the call for all.
#include "mpi/call/dpm/connect.hpp"

#include "os/unix_socket.hpp"
#include "plan/shared_settings.hpp"
#include "rpc/messages.hpp"
#include "runtime/remote_jobs.hpp"

#include <sys/socket.h>

namespace moor::mpi {
namespace {

using runtime::ProcessAddress;

struct Testimony {
    std::vector<ProcessAddress> cards = {};
    std::string trouble = {};
    int error_class = MPI_SUCCESS;
    engine::Context context = {}; // a leader's proposal

    void fields(auto& visit) { visit.all(cards, trouble, error_class, context.origin, context.serial); }
};

std::string mailbox_of(const ProcessAddress& card)
{
    return fmt::format("moor/mailbox/{:016x}", card.mailbox);
}

bool has_network(const ProcessAddress& card)
{
    return !card.rail.provider.empty();
}

// For telling whether another thread's introduction has overlapped this one.
int introductions_under_way = 0;
std::uint64_t introductions_begun = 0;

class Encounter {
public:
    Encounter(comm::Comm& local, Rank leader, const LeaderExchange& bridge, int error_class)
        : local_(local),
          leader_(leader),
          bridge_(bridge),
          error_class_(error_class),
          began_alone_(introductions_under_way++ == 0),
          number_(++introductions_begun)
    {
    }

    Encounter(const Encounter&) = delete;
    ~Encounter() { introductions_under_way--; }

    comm::Comm run();

private:
    enum class Round { with_cards, plain, last };

    void take_round(Round round, const std::function<void()>& step);
    std::vector<Encoded> gather(const Encoded& own);
    std::array<Testimony, 2> confer(const std::vector<Encoded>& members, bool is_last);

    void open_networks(bool spans_nodes);
    void find_neighbours();
    void send_memory() const;
    void take_memory();
    void use_memory();

    comm::Comm& local_;
    Rank leader_;
    const LeaderExchange& bridge_;
    int error_class_;
    bool began_alone_;
    std::uint64_t number_;

    ProcessAddress own_;
    os::Descriptor mailbox_;
    std::vector<ProcessAddress> cards_; // of both groups, in an order that they share
    std::span<const ProcessAddress> remote_;
    engine::Context context_;

    std::vector<const ProcessAddress*> neighbours_; // none unless several jobs share this node
    bool has_new_neighbours_ = false;
    std::unique_ptr<link::shm::Endpoint> port_;
};

std::vector<Encoded> Encounter::gather(const Encoded& own)
{
    const bool is_leader = local_.rank() == leader_;
    const std::uint64_t own_size = own.size();
    std::vector<std::uint64_t> sizes(is_leader ? local_.size() : 1);
    perform_now(local_, coll::gather, bytes_of(own_size), blocks_of(sizes), leader_);

    std::vector<Encoded> members(is_leader ? local_.size() : 0);
    std::vector<datatype::Buffer> blocks;
    for (std::size_t rank = 0; rank < members.size(); rank++) {
        members[rank].resize(sizes[rank]);
        blocks.push_back(bytes_of(members[rank]));
    }
    perform_now(local_, coll::gatherv, bytes_of(own), coll::Blocks(std::move(blocks)), leader_);
    return members;
}

// At the leader. Gives its own group's testimony, and then the other's.
std::array<Testimony, 2> Encounter::confer(const std::vector<Encoded>& members, bool is_last)
{
    Testimony ours = {.context = current_engine().new_context()};
    for (const Encoded& bytes : members) {
        auto member = decode<Testimony>(bytes);
        ours.cards.insert(ours.cards.end(), member.cards.begin(), member.cards.end());
        if (ours.trouble.empty()) {
            ours.trouble = std::move(member.trouble);
        }
    }
    try {
        auto theirs = decode<Testimony>(bridge_(encode(ours), is_last && ours.trouble.empty()));
        return {std::move(ours), std::move(theirs)};
    } catch (const Failure& failure) {
        return {Testimony{{}, failure.what(), failure.code}};
    } catch (const Error& error) {
        return {Testimony{{}, error.what()}};
    }
}

void Encounter::take_round(Round round, const std::function<void()>& step)
{
    Testimony own;
    try {
        step();
        if (round == Round::with_cards) {
            const ProcessAddress& latest = current_runtime().remote_jobs().own_card();
            own_.rail = latest.rail;
            own_.probe_port = latest.probe_port;
            own_.fabric_settings = latest.fabric_settings;
            own.cards = {own_};
        }
    } catch (const Error& error) {
        own.trouble = fmt::format("{}: {}", this_process(), error.what());
    }
    const std::vector<Encoded> members = gather(encode(own));
    Encoded news = members.empty() ? Encoded() : encode(confer(members, round == Round::last));
    std::uint64_t size = news.size();
    perform_now(local_, coll::broadcast, bytes_of(size), leader_);
    news.resize(size);
    perform_now(local_, coll::broadcast, bytes_of(news), leader_);

    const auto sides = decode<std::array<Testimony, 2>>(news);
    for (const Testimony& side : sides) {
        if (!side.trouble.empty()) {
            throw Failure(side.error_class != MPI_SUCCESS ? side.error_class : error_class_, side.trouble);
        }
    }
    if (round == Round::with_cards) {
        const auto key = [](const Testimony& side) {
            return std::pair(side.context.origin, side.context.serial);
        };
        const bool is_first = key(sides[0]) < key(sides[1]);
        const Testimony& first = sides[is_first ? 0 : 1];
        const Testimony& second = sides[is_first ? 1 : 0];
        context_ = first.context;
        cards_ = first.cards;
        cards_.insert(cards_.end(), second.cards.begin(), second.cards.end());
        remote_ = std::span(cards_).subspan(is_first ? first.cards.size() : 0, sides[1].cards.size());
    }
}

// A job on one node has no network until it needs one. It takes that of the others, or if nobody has any, the
// first process chooses for all.
void Encounter::open_networks(bool spans_nodes)
{
    while (!std::ranges::all_of(cards_, has_network)) {
        const auto model = std::ranges::find_if(cards_, has_network);
        take_round(Round::with_cards, [&] {
            if (model != cards_.end()) {
                current_runtime().open_network(model->rail, spans_nodes);
            } else if (cards_.front().mailbox == own_.mailbox) {
                current_runtime().open_network({}, spans_nodes);
            }
        });
    }
    const ProcessAddress& first = cards_.front();
    for (const ProcessAddress& card : cards_) {
        if (card.rail.provider != first.rail.provider ||
            card.rail.address.size() != first.rail.address.size()) {
            reject(error_class_,
                   "the jobs use different networks: provider {} over {} for rank {} on {}, and provider {} "
                   "over {} "
                   "for rank {} on {}\n"
                   "  try: the same MOOR_PROVIDER and MOOR_IFACE for both",
                   first.rail.provider, first.rail.interface, first.rank, first.node_name, card.rail.provider,
                   card.rail.interface, card.rank, card.node_name);
        }
        if (const auto difference =
                plan::find_difference({first.rank, first.node_name, first.fabric_settings},
                                      {card.rank, card.node_name, card.fabric_settings})) {
            reject(error_class_, "the jobs set up provider {} differently: {}", card.rail.provider,
                   *difference);
        }
    }
}

void Encounter::find_neighbours()
{
    const runtime::RemoteJobs& kin = current_runtime().remote_jobs();
    bool has_foreigners = false;
    for (const ProcessAddress& card : cards_) {
        if (card.host_id == own_.host_id && card.shares_memory && own_.shares_memory) {
            neighbours_.push_back(&card);
            if (card.job != own_.job) {
                const auto peer = current_engine().jobs().find({card.job, card.rank});
                has_foreigners = true;
                has_new_neighbours_ = has_new_neighbours_ || !peer || !kin.shares_memory_with(*peer);
            }
        }
    }
    if (!has_foreigners) {
        neighbours_.clear();
    }
}

// The node's first process makes the memory, and leaves it in every neighbour's mailbox, its own too.
void Encounter::send_memory() const
{
    if (neighbours_.empty() || neighbours_.front()->mailbox != own_.mailbox) {
        return;
    }
    const os::Descriptor memory =
        os::create_memfd(link::shm::segment_size(static_cast<int>(neighbours_.size())));
    for (const ProcessAddress* card : neighbours_) {
        rpc::Connection(os::connect_abstract(mailbox_of(*card))).send(rpc::Kind::join_reply, memory);
    }
}

void Encounter::take_memory()
{
    while (!neighbours_.empty() && !port_) {
        os::Descriptor socket(accept4(mailbox_.get(), nullptr, nullptr, SOCK_CLOEXEC));
        if (!socket) {
            fail_system("cannot receive shared memory from the other job (see ulimit -n)");
        }
        if (os::peer_is_own_user(socket)) {
            rpc::Connection sender(std::move(socket));
            sender.receive();
            const auto own = std::ranges::find(neighbours_, own_.mailbox, &ProcessAddress::mailbox);
            port_ = std::make_unique<link::shm::Endpoint>(os::Mapping::shared(sender.take_file()),
                                                          static_cast<int>(neighbours_.size()),
                                                          static_cast<int>(own - neighbours_.begin()));
        }
    }
}

// Neighbours that have met before go on in the memory that they have. But a neighbour may take up concurrent
// introductions in another order than this process, and write here.
void Encounter::use_memory()
{
    if (!port_ || (!has_new_neighbours_ && began_alone_ && number_ == introductions_begun)) {
        return;
    }
    std::vector<PeerId> peers;
    peers.reserve(neighbours_.size());
    for (const ProcessAddress* card : neighbours_) {
        peers.push_back(current_runtime().remote_jobs().learn(*card));
    }
    current_runtime().remote_jobs().share_memory(std::move(port_), std::move(peers));
}

comm::Comm Encounter::run()
{
    take_round(Round::with_cards, [&] {
        own_ = current_runtime().remote_jobs().own_card();
        own_.mailbox = rpc::random_number();
        mailbox_ = os::listen_abstract(mailbox_of(own_));
    });
    const auto any_card = [&](auto test) { return std::ranges::any_of(cards_, test); };
    const bool spans_jobs = any_card([&](const ProcessAddress& card) { return card.job != own_.job; });
    const bool spans_nodes =
        any_card([&](const ProcessAddress& card) { return card.host_id != own_.host_id; });
    const bool needs_network =
        spans_jobs &&
        (spans_nodes || any_card([](const ProcessAddress& card) { return !card.shares_memory; }));
    if (needs_network) {
        open_networks(spans_nodes);
    }
    runtime::RemoteJobs& kin = current_runtime().remote_jobs();
    if (spans_jobs) {
        find_neighbours();
        take_round(Round::plain, [&] { send_memory(); });
        take_round(Round::plain, [&] { take_memory(); });
    }
    take_round(Round::last, [&] {
        for (const ProcessAddress& card : cards_) {
            kin.learn(card);
        }
        use_memory();
        current_runtime().update_fd_limit();
    });

    const auto remote = make_ref<comm::Group>();
    for (const ProcessAddress& card : remote_) {
        remote->append(kin.learn(card));
    }
    comm::Comm joined = make_core(context_, local_.local_group(), remote);
    if (needs_network) {
        kin.prove([&] { perform_now(joined, coll::barrier); });
    }
    return joined;
}

} // namespace

comm::Comm connect_groups(comm::Comm& local, Rank leader, const LeaderExchange& bridge, int error_class)
{
    return Encounter(local, leader, bridge, error_class).run();
}

rpc::Frame await_frame(rpc::Connection& connection, std::string_view other_end)
{
    std::optional<rpc::Frame> frame;
    current_engine().wait_until([&] {
        connection.flush();
        if (!frame) {
            frame = connection.receive();
        }
        return (frame && !connection.has_backlog()) || connection.is_closed();
    });
    if (!frame) {
        fail("{} has gone", other_end);
    }
    return std::move(*frame);
}

void check_root(const Communicator& comm, Rank root)
{
    comm.require_intra();
    if (!is_peer(root, comm)) {
        reject_rank("root", root, comm, MPI_ERR_ROOT);
    }
}

} // namespace moor::mpi
