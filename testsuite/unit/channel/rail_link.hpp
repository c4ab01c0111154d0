// A link on a SimulatedRail.
#pragma once

#include "os/mapping.hpp"
#include "testsuite/unit/channel/simulated_rail.hpp"

namespace moor::unit {

class RailLink final : public link::Link {
public:
    // `ranks` is by PeerId. The link lowers `wake_at` to when it should next be polled.
    RailLink(SimulatedRail& rail, const RailAddress& address, const std::vector<Rank>& ranks,
             Instant& wake_at);
    ~RailLink() override;

    Bytes max_packet() const override { return model_.max_packet; }
    Bytes max_copied() const override { return model_.max_copied; }
    Bytes max_bulk() const override { return model_.max_bulk; }
    Bytes send_memory_size() const override { return model_.send_memory; }
    void attach(std::span<const std::byte> memory) override { attached_ = memory; }

    std::byte* reserve() override { return refuses() ? nullptr : packet_.data(); }
    bool send(PeerId to, Bytes size) override;
    link::SendStatus send_in_place(PeerId to, link::Packet packet, void* context) override;
    bool send_gathered(PeerId to, link::Packet head, link::Packet body, void* context) override;

    bool has_rings() const override { return model_.receive_rings != 0; }
    std::optional<link::ReceiveRing> open_ring() override;
    link::SendStatus write_in_place(PeerId to, link::Packet packet, void* context,
                                    const link::ReceiveRing& ring, std::uint32_t slot) override;

    bool receive_bulk(PeerId from, link::BulkTag tag, std::span<std::byte> memory, void* owner) override;
    void send_bulk(PeerId to, link::BulkTag tag, std::span<const std::byte> memory, void* owner) override;
    bool takes_unexpected_bulk() const override { return model_.sends_ahead; }
    std::optional<link::Exposure> expose(std::span<const std::byte> memory, link::OptionalGpu gpu) override;
    void revoke(const link::Exposure& exposure) override;
    link::PostResult read_bulk(PeerId from, link::RemoteAddress source, std::span<std::byte> memory,
                               link::OptionalGpu gpu, void* owner) override;
    bool reaches_device_memory() const override { return model_.reaches_gpus; }

    // Only writes.
    link::RmaSupport rma_support() const override { return link::RmaSupport::hardware; }
    std::optional<link::RemoteAddress> export_memory(const void* name, std::span<std::byte> memory) override;
    bool post_rma(PeerId peer, const link::RmaOp& op, void* owner) override;

    link::Address address() const override;
    void set_address(PeerId peer, const link::Address& address) override;
    void cancel_bulk(PeerId peer, link::Listener& listener) override;
    bool has_tcp_connections() const override { return model_.is_tcp(); }
    link::ConnectionId connection_id(PeerId peer) override;
    std::optional<os::TcpCounts> connection_counts(PeerId peer, link::ConnectionId peers) override;
    void reset_connection(PeerId peer, link::ConnectionId peers) override;

    bool poll(link::Listener& listener) override;

    // For tests.
    bool may_access(std::span<const std::byte> memory) const;
    void break_down(); // from now on, its polls and posts throw

    // For the rail.
    const RailAddress& own_address() const { return address_; }
    ConnectionEnd* find_end(const RailAddress& peer) const;
    void wake(Duration delay = {});
    void on_request(Connection& connection);
    void on_accepted(ConnectionEnd& end) { ends_[end.other->address] = &end; }
    void on_refused(Rank by);
    void on_arrived(ConnectionEnd& end, Frame frame);
    void on_aborted(ConnectionEnd& end);
    void fetch(Frame& frame);
    bool try_write(const Frame& frame);
    void end(const OperationRef& operation, bool has_failed = false);

private:
    bool refuses();
    void throw_if_broken() const;
    ConnectionEnd& end_to(PeerId peer);
    ConnectionEnd* known_end(PeerId peer, link::ConnectionId peers) const;
    OperationRef begin(RailOperation operation);
    link::SendStatus post(PeerId to, link::Packet head, link::Packet body, void* context,
                          link::RemoteAddress place = {});
    OperationRef find_receive(link::BulkTag tag) const;
    bool read_from(ConnectionEnd& end, link::Listener& listener);
    bool try_take(ConnectionEnd& end, Frame& frame);
    void match(ConnectionEnd& end, Frame& frame, const OperationRef& receive);
    void report(const RailOperation& operation, link::Listener& listener);

    SimulatedRail& rail_;
    const RailModel& model_;
    Timeline& timeline_;
    RailAddress address_;
    std::vector<RailAddress> peers_; // by PeerId
    Instant& wake_at_;
    std::vector<std::byte> packet_;
    std::span<const std::byte> attached_;
    std::map<RailAddress, ConnectionEnd*> ends_;
    std::vector<Connection*> requests_;
    std::list<OperationRef> operations_;
    std::list<OperationRef> ended_;
    std::list<std::pair<ConnectionEnd*, Frame>> unexpected_;
    std::optional<PeerId> refused_by_;
    bool has_arrivals_ = false;
    bool is_broken_ = false;

    // By key.
    std::map<std::uint64_t, std::span<const std::byte>> exposed_;
    std::map<std::uint64_t, std::span<std::byte>> exported_;
    std::map<std::uint64_t, os::Mapping> rings_;
};

} // namespace moor::unit
