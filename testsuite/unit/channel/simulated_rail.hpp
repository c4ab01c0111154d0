// One network on a simulated clock: its NIC ports, and the connections between its links.
//
// Unlike a SimulatedNetwork, it models how connections fail.
//
//                     TCP                                     RDMA
//   a link's address  is that of its NIC                      is new for each link
//   packets arrive    in order                                in any order, and some twice
//   during a cut      it retransmits, ever more seldom        it retries for a while, and then dies
//   a stale end       refuses new connections until it sends  is replaced by a new connection
//   reads and writes  need a poll at the target               are done by the target's NIC
//
// On both, a write whose connection has ended may land seconds later, unless the target has closed its link.
#pragma once

#include "link/link.hpp"
#include "testsuite/unit/channel/timeline.hpp"

#include <deque>
#include <list>
#include <memory>
#include <set>

namespace moor::unit {

class RailLink;

struct RailModel {
    enum class Kind { tcp, rdma };

    // Of an RDMA connection. Unless it reconnects, the same two links never get another.
    enum class Death { hangs, fails, reconnects };

    Kind kind = Kind::rdma;
    Death death = Death::hangs;
    Duration retry_time = 2s; // before that death
    Duration latency = 50us;
    Duration jitter = {};
    double speed = 1e9;      // bytes a second
    int refusal_percent = 0; // of all calls that may refuse
    int repeat_percent = 0;  // of RDMA packets
    Bytes max_packet = 8 * KiB;
    Bytes max_copied = 8 * KiB;
    Bytes max_bulk = 4 * MiB;
    Bytes max_pinned = 1024 * MiB; // a longer receive or read is always refused
    Bytes send_memory = MiB;
    Bytes socket_buffer = 64 * KiB;
    int max_exposures = 0; // at each link; with none, all bulk transfers are tagged
    int receive_rings = 0;
    bool sends_ahead = false;
    bool reaches_gpus = false;

    bool is_tcp() const { return kind == Kind::tcp; }
};

constexpr RailModel tcp_rail = {.kind = RailModel::Kind::tcp};
constexpr RailModel rdma_rail = {.max_exposures = 1000};

struct Port {
    // These count, so that faults may overlap.
    int cuts_in = 0;
    int cuts_out = 0;

    int loss_percent = 0;
    Duration delay = {};
    double rate = 0;          // for each connection, if that is less than the rail's speed
    double other_traffic = 0; // bytes a second, which only the counter shows
    std::uint64_t bytes = 1;

    bool is_cut() const { return cuts_in != 0 || cuts_out != 0; }
};

struct RailAddress {
    Rank rank = 0;
    int nic = 0;
    int serial = 0; // 0 on TCP

    // NOLINTNEXTLINE(modernize-use-nullptr)
    friend auto operator<=>(const RailAddress&, const RailAddress&) = default;
};

struct ConnectionEnd;

// What a link has accepted, and has yet to report as done or failed.
struct RailOperation {
    enum class Type { packet, send, receive, read, write };

    Type type;
    PeerId peer;
    std::span<std::byte> memory;
    void* owner;
    link::BulkTag tag = {};
    link::Packet body = {};           // of a gathered packet
    std::vector<std::byte> copy = {}; // of a packet, to show that it does not change in flight
    ConnectionEnd* end = nullptr;     // null for a receive that is unmatched
    bool has_ended = false;
    bool has_failed = false;
};

using OperationRef = std::shared_ptr<RailOperation>;

// What travels on a connection. A tagged transfer is either `data` alone, or `rts`, `cts` and `data`.
struct Frame {
    enum class Type { packet, rts, cts, data, read_request, read_reply, write, write_ack };

    Type type;
    Bytes size = 0;
    std::vector<std::byte> bytes = {}; // if it is empty, they are fetched as the frame arrives
    OperationRef sender = {};
    OperationRef receiver = {};
    link::BulkTag tag = {};
    link::RemoteAddress place = {};
    link::Packet in_ring = {};
    bool is_error = false;
    Instant due = {};
    Bytes moved = 0;
};

struct Connection;

struct ConnectionEnd {
    Connection* connection = nullptr;
    ConnectionEnd* other = nullptr;
    RailLink* link = nullptr; // null before it is accepted, and once it has ended
    RailAddress address;
    Port* port = nullptr;

    std::list<Frame> outgoing;
    std::vector<OperationRef> unacked; // they have arrived
    std::list<Frame> arrived;
    Bytes unread = 0;
    os::TcpCounts counts;
    std::uint64_t bytes_moved = 0;
    Instant free_at = {};
    std::optional<Instant> stalled_since;
    std::optional<Instant> window_full_since;
    bool is_scheduled = false;
};

struct Connection {
    ConnectionEnd maker;
    ConnectionEnd acceptor;
    link::ConnectionId id = 0;
    bool is_established = false;
    bool is_silent = false;
    bool has_hidden_fault = false; // one that no traffic has met yet
};

class SimulatedRail {
public:
    struct Counts {
        long connections = 0;
        long closings = 0;
        long bulk_transfers = 0; // tagged ones and reads
        long reads = 0;
        long gpu_reads = 0; // those into a GPU's memory
        long gpu_exposures = 0;
        long sent_ahead = 0;
        long ring_writes = 0;
        long late_writes = 0; // that were on their way after their connection had ended
    };

    SimulatedRail(Timeline& timeline, const RailModel& model) : timeline_(timeline), model_(model) {}

    const RailModel& model() const { return model_; }
    Timeline& timeline() const { return timeline_; }
    Port& port(Rank rank, int nic = 0) { return ports_[{rank, nic}]; }
    std::uint64_t port_bytes(Rank rank, int nic);
    RailLink* link_of(Rank rank) const;
    bool is_open(Rank rank) const { return link_of(rank) != nullptr; }
    int links_opened(Rank rank) { return openings_[rank]; }

    // Faults of the connection that the first rank has to the second. A reset may reach only the first.
    void silence(Rank one, Rank other);
    void reset(Rank one, Rank other, bool tells_other = true);

    // For RailLink.
    RailAddress take_address(Rank rank, int nic);
    void add(RailLink& link);
    void remove(RailLink& link);
    ConnectionEnd& connect(RailLink& link, const RailAddress& to);
    void accept(RailLink& link, Connection& connection);
    void send(ConnectionEnd& from, Frame frame);
    void on_read(ConnectionEnd& end);
    void abort(ConnectionEnd& end, bool tells_other = true);
    std::uint64_t next_key() { return next_key_++; }

    Counts counts;
    std::function<void()> on_hidden_fault; // as traffic first meets it

private:
    RailLink* find(const RailAddress& address) const;
    ConnectionEnd* end_between(Rank one, Rank other) const;
    static bool passes(const ConnectionEnd& from);
    Duration latency(const ConnectionEnd& from);
    void try_to_connect(Connection& connection);
    void establish(Connection& connection);
    void refuse(Connection& connection);
    void schedule(ConnectionEnd& from, Instant when);
    void transmit(ConnectionEnd& from);
    void take_acks(ConnectionEnd& from);
    bool try_move_chunk(ConnectionEnd& from);
    void deliver(ConnectionEnd& from, Frame frame);
    std::optional<Duration> stall(ConnectionEnd& from);
    void kill(ConnectionEnd& end);
    void strand_writes(std::list<Frame>& frames, const RailAddress& target);

    Timeline& timeline_;
    RailModel model_;
    std::map<std::pair<Rank, int>, Port> ports_;
    std::map<Rank, RailLink*> links_;
    std::map<Rank, int> openings_;
    std::list<Connection> connections_;
    std::set<std::pair<RailAddress, RailAddress>> dead_pairs_;
    std::uint64_t next_key_ = 1;
};

} // namespace moor::unit
