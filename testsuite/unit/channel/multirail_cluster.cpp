#include "testsuite/unit/channel/multirail_cluster.hpp"

#include "testsuite/unit/unit.hpp"

#include <algorithm>
#include <bit>

namespace moor::unit {
namespace {

constexpr channel::Kind eager{0};
constexpr channel::Kind rts{1};
constexpr channel::Kind give_up{2};

struct Header {
    std::uint64_t number;
    Bytes size;
};

// Each message is a different stretch of one random sequence.
std::span<const std::byte> payload_for(Rank from, Rank to, std::uint32_t number, Bytes size)
{
    static const std::vector<std::byte> payload = [] {
        std::vector<std::byte> bytes(2 * MiB);
        std::minstd_rand random(1);
        std::generate(bytes.begin(), bytes.end(), [&] { return std::byte(random() >> 8); });
        return bytes;
    }();
    return std::span(payload).subspan((number * 101 + from * 10 + to) % MiB, size);
}

bool is_same(std::span<const std::byte> one, std::span<const std::byte> other)
{
    return one.size() == other.size() && std::memcmp(one.data(), other.data(), one.size()) == 0;
}

} // namespace

CheckingClient::CheckingClient(MultirailCluster& cluster, Rank rank, channel::Setup setup)
    : channel(std::move(setup), *this), cluster_(cluster), rank_(rank)
{
}

void CheckingClient::send(Rank to, Bytes size)
{
    channel::Peer& peer = channel.peer(PeerId(to));
    const Header header = {sent_[to]++, size};
    const auto payload = payload_for(rank_, to, header.number, size);
    const bool is_small = Bytes{sizeof header} + size <= peer.max_packet;
    std::vector<std::byte> packet(sizeof header + (is_small ? size : 0));
    std::memcpy(packet.data(), &header, sizeof header);
    std::copy_n(payload.begin(), packet.size() - sizeof header, packet.begin() + sizeof header);
    bool may_send_ahead = false;
    if (!is_small) {
        large_messages_.push_back(
            {to, false, std::uint32_t(header.number), {payload.begin(), payload.end()}, {}});
        LargeMessage& message = large_messages_.back();
        message.offer = channel.bulk_sender().open(peer, message.bytes, &message);
        may_send_ahead = peer.backlog.empty();
        const channel::Packet offer = channel.bulk_sender().expose(message.offer, may_send_ahead);
        packet.insert(packet.end(), offer.begin(), offer.end());
    }
    cluster_.unfinished += is_small ? 1 : 2;
    channel.send(peer, is_small ? eager : rts, packet);
    if (may_send_ahead) {
        channel.bulk_sender().on_offer_sent(large_messages_.back().offer);
    }
}

channel::PollAction CheckingClient::on_packet(channel::Peer& from, channel::Kind kind, channel::Packet packet)
{
    const auto peer = static_cast<Rank>(from.id);
    if (kind == give_up) {
        channel.bulk_sender().close(channel::payload_as<channel::OfferId>(packet));
        return channel::PollAction::proceed;
    }
    const auto header = channel::payload_as<Header>(packet);
    EXPECT(header.number == received_[peer]++);
    if (kind == eager) {
        EXPECT(is_same(packet.subspan(sizeof header), payload_for(peer, rank_, header.number, header.size)));
        cluster_.unfinished--;
    } else {
        const channel::Packet offer = packet.subspan(sizeof header);
        large_messages_.push_back({peer, true, std::uint32_t(header.number),
                                   std::vector<std::byte>(header.size),
                                   channel::payload_as<channel::OfferId>(offer)});
        LargeMessage& message = large_messages_.back();
        const bool is_scattered = cluster_.layout().scatters && header.number % 2 == 0;
        const auto memory = is_scattered ? std::nullopt : std::optional(message.bytes.data());
        channel.bulk_receiver().start(from, offer, header.size, memory, &message);
    }
    return channel::PollAction::proceed;
}

void CheckingClient::on_bulk_data(void* owner, Bytes offset, channel::Packet data)
{
    std::ranges::copy(data, static_cast<LargeMessage*>(owner)->bytes.begin() + offset);
}

void CheckingClient::on_bulk_done(void* owner, Bytes size)
{
    const auto message =
        std::ranges::find_if(large_messages_, [&](const LargeMessage& one) { return &one == owner; });
    EXPECT(message != large_messages_.end() && size <= std::ssize(message->bytes));
    EXPECT(!message->is_inbound || is_same(std::span(message->bytes).first(size),
                                           payload_for(message->peer, rank_, message->number, size)));
    for (int rail = 0; rail < cluster_.rail_count(); rail++) {
        EXPECT(!cluster_.rail(rail).may_access(rank_, message->bytes));
    }
    if (size < std::ssize(message->bytes)) {
        EXPECT(message->is_inbound);
        cluster_.given_up++;
        channel.send(channel.peer(PeerId(message->peer)), give_up, channel::as_packet(message->offer));
    }
    std::ranges::fill(message->bytes, std::byte{0});
    large_messages_.erase(message);
    cluster_.unfinished--;
}

void CheckingClient::step()
{
    if (cluster_.now() < busy_until) {
        return;
    }
    channel.poll(static_cast<channel::Client&>(*this));
    if (cluster_.now() % 5 == 0) {
        suspicions += std::ssize(channel.check_stalls(Instant(cluster_.now() * MultirailCluster::step_time)));
    }
}

class MultirailCluster::SimulatedRoutes final : public channel::Routes {
public:
    SimulatedRoutes(MultirailCluster& cluster, Rank rank) : cluster_(cluster), rank_(rank) {}

    const std::atomic<std::uint32_t>& announced_generation() const override { return announced; }
    std::size_t rail_count() const override { return cluster_.rails_.size(); }
    bool carries_packets(std::size_t) const override { return true; }
    channel::Route route_to(PeerId peer) const override
    {
        return cluster_.route(disabled_, rank_, Rank(peer));
    }
    void freeze() override {}

    std::uint32_t update_generation() override
    {
        disabled_ = begun.second;
        return generation_ = begun.first;
    }

    std::unique_ptr<link::Link> open(std::size_t rail) override
    {
        if (cluster_.failing_opens > 0 && generation_ != 0) {
            cluster_.failing_opens--;
            fail("the link cannot be opened");
        }
        const bool is_needed = int(rail) < cluster_.layout_.active_rails || !disabled_.empty();
        return is_needed && !disabled_.contains({rank_, rail}) ? cluster_.rails_[rail].link_for(rank_)
                                                               : nullptr;
    }

    void report_fault(std::size_t, const std::exception&) override { report(cluster_.faults); }
    void report_loss(std::size_t, PeerId) override { report(cluster_.losses); }

    std::atomic<std::uint32_t> announced = 0;
    std::pair<std::uint32_t, NicPorts> begun;

private:
    void report(int& count)
    {
        count++;
        cluster_.after(5, [this, generation = generation_] {
            if (generation == cluster_.generation) {
                cluster_.begin_generation();
            }
        });
    }

    MultirailCluster& cluster_;
    Rank rank_;
    std::uint32_t generation_ = 0;
    NicPorts disabled_;
};

MultirailCluster::MultirailCluster(Layout layout)
    : layout_(std::move(layout)), random_(layout_.rails.front().seed)
{
    for (const NetworkModel& model : layout_.rails) {
        rails_.emplace_back(layout_.ranks, model);
    }
    for (Rank rank = 0; rank < layout_.ranks; rank++) {
        channel::Setup setup = {{JobId(1), 2, layout_.ranks},
                                rank,
                                {rank},
                                os::Mapping::anonymous(link::shm::segment_size(1)),
                                {}};
        setup.first_rail = rails_.front().link_for(rank);
        setup.replay_limit = layout_.replay_limit;
        if (rails_.size() > 1) {
            auto routes = std::make_unique<SimulatedRoutes>(*this, rank);
            routes_.push_back(routes.get());
            setup.routes = std::move(routes);
        }
        clients_.push_back(std::make_unique<CheckingClient>(*this, rank, std::move(setup)));
    }
}

// `bulk_rails` is 0 if the two share no rail.
channel::Route MultirailCluster::route(const NicPorts& disabled, Rank one, Rank other) const
{
    std::uint32_t shared = 0;
    for (int rail = 0; rail < rail_count(); rail++) {
        if (!disabled.contains({one, rail}) && !disabled.contains({other, rail}) &&
            (rail < layout_.active_rails || shared == 0)) {
            shared |= 1U << rail;
        }
    }
    const int home = one % layout_.active_rails;
    return {std::uint8_t((shared >> home & 1) != 0 ? home : std::countr_zero(shared)), shared};
}

void MultirailCluster::disable_port(Rank rank, int rail)
{
    NicPorts disabled = disabled_;
    disabled.emplace(rank, rail);
    for (Rank other = 0; other < layout_.ranks; other++) {
        if (route(disabled, rank, other).bulk_rails == 0) {
            return;
        }
    }
    disabled_ = disabled;
    begin_generation();
}

void MultirailCluster::enable_port(Rank rank, int rail)
{
    if (disabled_.erase({rank, rail}) != 0) {
        begin_generation();
    }
}

// The announcement and the beginning reach each rank at different times, and they overlap between ranks,
// which is harsher than what the hub does.
void MultirailCluster::begin_generation()
{
    generation++;
    for (SimulatedRoutes* routes : routes_) {
        const int delay = int(random_() % 4);
        after(delay,
              [routes, next = generation] { routes->announced = std::max(routes->announced.load(), next); });
        after(delay + 1 + int(random_() % 6), [routes, next = std::pair(generation, disabled_)] {
            routes->begun = std::max(routes->begun, next);
        });
    }
}

void MultirailCluster::step()
{
    now_++;
    while (!events_.empty() && events_.begin()->first <= now_) {
        events_.extract(events_.begin()).mapped()();
    }
    for (const auto& client : clients_) {
        client->step();
    }
}

void MultirailCluster::run_for(int steps)
{
    while (steps-- > 0) {
        step();
    }
}

bool MultirailCluster::finish()
{
    constexpr int most_steps = 20'000;
    const auto is_drained = [this](const auto& one) {
        return now_ >= one->busy_until && one->channel.try_drain();
    };
    for (const int end = now_ + most_steps; now_ < end; step()) {
        if (unfinished == 0 && std::ranges::count_if(clients_, is_drained) == layout_.ranks) {
            return true;
        }
    }
    return false;
}

} // namespace moor::unit
