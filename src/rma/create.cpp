#include "rma/create.hpp"

#include "coll/pending.hpp"
#include "datatype/construct.hpp"
#include "engine/engine.hpp"
#include "os/unix_socket.hpp"
#include "rma/fault.hpp"
#include "rpc/connection.hpp"
#include "rpc/step_config.hpp"

#include <fcntl.h>
#include <sys/socket.h>

namespace moor::rma {
namespace {

constexpr Bytes page = 4 * KiB;

struct Announcement {
    Bytes size;
    Bytes unit;
    Bytes padding; // enough to align the part, or 0 if it must follow the last with no gap
    Bytes alignment;
    std::uint64_t socket; // where a node's first rank hands out the memory
};

struct Outcome {
    std::int64_t has_failed;
    Bytes shift; // how much of the padding lies before the part
};

template <class T>
std::vector<T> tell_everyone(comm::Comm& team, const T& own)
{
    std::vector<T> all(team.size());
    coll::run(team, coll::allgather, datatype::plain_bytes(&own, sizeof own),
              coll::Blocks(datatype::plain_bytes(all.data(), sizeof own), sizeof own));
    return all;
}

bool is_allocated(const WindowArgs& wish)
{
    return wish.flavour == Flavour::allocated || wish.flavour == Flavour::shared;
}

// The ranks that will share memory with this one, itself included. Each of them finds the same.
std::vector<Rank> find_sharers(const comm::Comm& team, const WindowArgs& wish)
{
    if (!is_allocated(wish)) {
        return {team.rank()};
    }
    engine::Engine& engine = team.engine();
    std::vector<Rank> sharers;
    for (Rank rank = 0; rank < team.size(); rank++) {
        const PeerId peer = team.peer(rank);
        if (wish.flavour == Flavour::shared ? engine.node_of(peer) == engine.node_of(engine.self())
                                            : engine.channel().shares_memory_with(peer)) {
            sharers.push_back(rank);
        } else if (wish.flavour == Flavour::shared) {
            refuse(Fault::Kind::sharing,
                   "rank {} of comm is on another node\n  try: a communicator from MPI_Comm_split_type with "
                   "MPI_COMM_TYPE_SHARED",
                   rank);
        }
    }
    return sharers;
}

// A rank that meets trouble goes on through the collective steps, so that all learn of it at the end.
class Founding {
public:
    Founding(comm::Comm& team, const WindowArgs& wish)
        : team_(team), wish_(wish), sharers_(find_sharers(team, wish))
    {
    }

    Foundation finish()
    {
        announce();
        attempt([this] { lay_out(); });
        if (is_allocated(wish_)) {
            hand_out_memory();
        }
        attempt([this] { memory_ = file_ ? os::Mapping::shared(file_) : os::Mapping::anonymous(total_); });
        return agree();
    }

private:
    template <class Step>
    void attempt(Step step)
    {
        try {
            if (trouble_.empty()) {
                step();
            }
        } catch (const Error& error) {
            trouble_ = error.what();
        }
    }

    bool is_host() const { return sharers_.size() > 1 && sharers_.front() == team_.rank(); }
    bool is_guest() const { return sharers_.front() != team_.rank(); }
    static std::string socket_name(std::uint64_t number) { return fmt::format("moor/window/{:x}", number); }

    void announce()
    {
        const bool is_apart = wish_.flavour == Flavour::allocated || wish_.allows_gaps;
        Announcement own = {wish_.size, wish_.disp_unit,
                            is_apart ? std::max<Bytes>(wish_.alignment, alignof(Control)) : 0,
                            wish_.alignment, 0};
        if (is_host()) {
            attempt([&] {
                own.socket = rpc::random_number();
                listener_ = os::listen_abstract(socket_name(own.socket));
            });
        }
        announcements_ = tell_everyone(team_, own);
    }

    // The locks come first, and then the parts in the order of their ranks.
    void lay_out()
    {
        total_ = (std::ssize(sharers_) * Bytes{sizeof(Control)} + page - 1) / page * page;
        for (const Rank rank : sharers_) {
            starts_.push_back(total_);
            if (is_allocated(wish_)) {
                const Announcement& part = announcements_[rank];
                total_ = datatype::checked_sum(total_, datatype::checked_sum(part.size, part.padding));
            }
        }

        const auto has_padding = [this](Rank rank) { return announcements_[rank].padding != 0; };
        const auto first =
            std::ranges::find_if(sharers_, [this](Rank rank) { return announcements_[rank].size != 0; });
        if (is_allocated(wish_) && first != sharers_.end() && std::ranges::none_of(sharers_, has_padding)) {
            pacemaker_ = *first;
            announcements_[*first].padding = announcements_[*first].alignment;
            total_ = datatype::checked_sum(total_, announcements_[*first].padding);
        }
    }

    // A guest cannot connect while the backlog is full, so the host serves until all ranks have reached the
    // barrier. After a second one, no guest has to wait on its socket.
    void hand_out_memory()
    {
        std::optional<rpc::Connection> line;
        if (is_guest()) {
            attempt([&] {
                line.emplace(os::connect_abstract(socket_name(announcements_[sharers_.front()].socket)));
            });
        } else if (is_host()) {
            attempt([this] { file_ = os::create_memfd(total_); });
            fcntl(listener_.get(), F_SETFL, O_NONBLOCK);
        }

        coll::Pending gathering(team_, coll::Exchange::Mode::nonblocking, &coll::barrier);
        gathering.start();
        team_.engine().wait_until([&] {
            serve_guests();
            return gathering.is_done();
        });
        meet(team_);

        if (is_guest()) {
            attempt([&] {
                if (line->descriptor() < 0 || !line->receive() || !(file_ = line->take_file())) {
                    fail("rank {} did not hand it over (see ulimit -n)", sharers_.front());
                }
            });
        }
    }

    void serve_guests()
    {
        while (os::Descriptor guest{
            listener_ ? accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK) : -1}) {
            if (file_ && os::peer_is_own_user(guest)) {
                rpc::Connection(std::move(guest)).send(rpc::Kind{}, file_);
            }
        }
    }

    Foundation agree()
    {
        Outcome own = {trouble_.empty() ? 0 : 1, 0};
        if (const Bytes padding = announcements_[team_.rank()].padding; padding != 0 && trouble_.empty()) {
            const Bytes start = starts_[std::ranges::find(sharers_, team_.rank()) - sharers_.begin()];
            own.shift =
                static_cast<Bytes>(-reinterpret_cast<std::uintptr_t>(memory_.data() + start) % padding);
        }
        const std::vector<Outcome> outcomes = tell_everyone(team_, own);
        if (!trouble_.empty()) {
            refuse(Fault::Kind::memory, "cannot get the window's memory: {}", trouble_);
        }

        std::vector<Segment> parts(team_.size());
        for (Rank rank = 0; rank < team_.size(); rank++) {
            if (outcomes[rank].has_failed != 0) {
                refuse(Fault::Kind::memory, "rank {} could not get the window's memory", rank);
            }
            parts[rank] = {nullptr, announcements_[rank].size, announcements_[rank].unit};
        }
        for (std::size_t index = 0; index < sharers_.size(); index++) {
            const Rank rank = sharers_[index];
            parts[rank].locks = reinterpret_cast<Control*>(memory_.data()) + index;
            parts[rank].base = is_allocated(wish_) ? memory_.data() + starts_[index] +
                                                         outcomes[pacemaker_.value_or(rank)].shift
                                                   : static_cast<std::byte*>(wish_.base);
        }
        return {std::move(memory_), std::move(parts)};
    }

    comm::Comm& team_;
    const WindowArgs& wish_;
    std::vector<Rank> sharers_;
    std::vector<Announcement> announcements_;
    std::vector<Bytes> starts_; // of each sharer's part, before its padding
    std::optional<Rank>
        pacemaker_; // of parts with no gaps: the first is aligned, and the others move with it
    Bytes total_ = 0;
    os::Descriptor listener_;
    os::Descriptor file_;
    os::Mapping memory_;
    std::string trouble_;
};

} // namespace

Foundation found_window(comm::Comm& team, const WindowArgs& wish)
{
    return Founding(team, wish).finish();
}

void meet(comm::Comm& team)
{
    coll::run(team, coll::barrier);
}

} // namespace moor::rma
