// Serves the ranks of another release of Moor. See rpc/guest_protocol.hpp.
#pragma once

#include "agent/local_ranks.hpp"
#include "os/line_socket.hpp"
#include "rpc/hub_connection.hpp"

#include <list>

namespace moor::agent {

class GuestService {
public:
    // `on_join` returns the rank's record, with the number of the run that it now joins.
    GuestService(os::EventLoop& loop, const rpc::AgentConfig& config, rpc::HubConnection& hub,
                 std::function<LocalRank&(Rank)> on_join);
    GuestService(const GuestService&) = delete;

    void on_value(rpc::GuestValue value);

    // These answer the guests that wait, and all later ones.
    void send_to_pmix() { answer_all("pmix"); }
    void end_job(const rpc::EndJob& end);

    bool has_guests() const { return !guests_.empty(); }
    bool has_waiting() const { return std::ranges::any_of(guests_, &Guest::is_waiting); }

private:
    struct Guest {
        os::LineSocket lines;
        os::EventLoop::Registration watch = {};
        LocalRank* local = nullptr;
        bool is_waiting = false; // for the answer to its join
        bool is_watched = false; // until its own agent takes over, its exit is a failure
    };
    using Guests = std::list<Guest>;

    void read(Guests::iterator guest);
    void on_line(Guest& guest, std::string_view line);
    void answer_all(std::string line);
    void answer_waiting();

    os::EventLoop& loop_;
    rpc::HubConnection& hub_;
    std::function<LocalRank&(Rank)> on_join_;
    Guests guests_;
    std::map<int, std::string> values_; // by run
    std::string common_answer_;
    std::optional<rpc::Acceptor> acceptor_;
};

} // namespace moor::agent
