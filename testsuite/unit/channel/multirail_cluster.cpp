#include "testsuite/unit/channel/multirail_cluster.hpp"

#include "testsuite/unit/unit.hpp"

#include <algorithm>
#include <bit>

namespace moor::unit {
namespace {

constexpr channel::Kind whole{0};
constexpr channel::Kind offer{1};
constexpr channel::Kind request{2};

struct Label {
    std::uint64_t number;
    Bytes size;
    link::BulkTag cookie;
};

// Each message is a different stretch of one random text.
std::span<const std::byte> text_for(Rank from, Rank to, std::uint32_t number, Bytes size)
{
    static const std::vector<std::byte> text = [] {
        std::vector<std::byte> bytes(2 * MiB);
        std::minstd_rand random(1);
        std::generate(bytes.begin(), bytes.end(), [&] { return std::byte(random() >> 8); });
        return bytes;
    }();
    return std::span(text).subspan((number * 101 + from * 10 + to) % MiB, size);
}

bool is_same(std::span<const std::byte> one, std::span<const std::byte> other)
{
    return one.size() == other.size() && std::memcmp(one.data(), other.data(), one.size()) == 0;
}

} // namespace

CheckingClient::CheckingClient(MultirailCluster& railway, Rank rank, channel::Setup setup)
    : channel(std::move(setup), *this), railway_(railway), rank_(rank)
{
}

void CheckingClient::send(Rank to, Bytes size)
{
    channel::Peer& peer = channel.peer(PeerId(to));
    const Label label = {sent_[to]++, size, {}};
    const auto text = text_for(rank_, to, label.number, size);
    const bool is_small = Bytes{sizeof label} + size <= peer.max_packet;
    std::vector<std::byte> packet(sizeof label + (is_small ? size : 0));
    std::memcpy(packet.data(), &label, sizeof label);
    std::copy_n(text.begin(), packet.size() - sizeof label, packet.begin() + sizeof label);
    if (!is_small) {
        loads_.push_back({to, false, std::uint32_t(label.number), {text.begin(), text.end()}});
    }
    railway_.unfinished += is_small ? 1 : 2;
    channel.send(peer, is_small ? whole : offer, packet);
}

bool CheckingClient::on_packet(channel::Peer& from, channel::Kind kind, channel::Packet packet)
{
    const auto peer = static_cast<Rank>(from.id);
    const auto label = channel::payload_as<Label>(packet);
    if (kind == request) {
        const auto load = std::ranges::find_if(loads_, [&](const Load& one) {
            return !one.is_inbound && one.peer == peer && one.number == label.number;
        });
        EXPECT(load != loads_.end() && load->cookie == link::BulkTag());
        load->cookie = label.cookie;
        hand_over(*load);
        return true;
    }
    EXPECT(label.number == received_[peer]++);
    if (kind == whole) {
        EXPECT(is_same(packet.subspan(sizeof label), text_for(peer, rank_, label.number, label.size)));
        railway_.unfinished--;
    } else {
        loads_.push_back({peer, true, std::uint32_t(label.number), std::vector<std::byte>(label.size),
                          link::BulkTag(next_cookie_++)});
        hand_over(loads_.back());
    }
    return true;
}

void CheckingClient::hand_over(Load& load)
{
    channel::Peer& peer = channel.peer(PeerId(load.peer));
    load.is_due = !(load.is_inbound ? channel.receive_bulk(peer, load.cookie, load.bytes, &load)
                                    : channel.send_bulk(peer, load.cookie, load.bytes, &load));
    if (load.is_inbound && !load.is_due) {
        const Label label = {load.number, 0, load.cookie};
        channel.send(peer, request, std::as_bytes(std::span(&label, 1)));
    }
}

void CheckingClient::on_bulk_done(void* owner, Bytes size)
{
    const auto load = std::ranges::find_if(loads_, [&](const Load& one) { return &one == owner; });
    EXPECT(load != loads_.end() && size == std::ssize(load->bytes));
    EXPECT(!load->is_inbound || is_same(load->bytes, text_for(load->peer, rank_, load->number, size)));
    for (int rail = 0; rail < railway_.rail_count(); rail++) {
        EXPECT(!railway_.rail(rail).may_write(rank_, load->bytes));
    }
    std::memset(load->bytes.data(), 0, size);
    loads_.erase(load);
    railway_.unfinished--;
}

void CheckingClient::step()
{
    if (railway_.now() < busy_until) {
        return;
    }
    channel.poll(static_cast<channel::Client&>(*this));
    for (Load& load : loads_) {
        if (load.is_due) {
            hand_over(load);
        }
    }
    if (railway_.now() % 5 == 0) {
        channel.check_stalls(Instant(railway_.now() * MultirailCluster::step_time));
    }
}

class MultirailCluster::Signals final : public channel::Routes {
public:
    Signals(MultirailCluster& railway, Rank rank) : railway_(railway), rank_(rank) {}

    const std::atomic<std::uint32_t>& announced_generation() const override { return announced; }
    std::size_t rail_count() const override { return railway_.rails_.size(); }
    bool carries_packets(std::size_t) const override { return true; }
    channel::Route route_to(PeerId peer) const override { return railway_.route(barred_, rank_, Rank(peer)); }
    void freeze() override {}

    std::uint32_t update_generation() override
    {
        barred_ = begun.second;
        return epoch_ = begun.first;
    }

    std::unique_ptr<link::Link> open(std::size_t rail) override
    {
        if (railway_.failing_opens > 0 && epoch_ != 0) {
            railway_.failing_opens--;
            fail("the link cannot be opened");
        }
        const bool is_needed = int(rail) < railway_.layout_.active_rails || !barred_.empty();
        return is_needed && !barred_.contains({rank_, rail}) ? railway_.rails_[rail].link_for(rank_)
                                                             : nullptr;
    }

    void report_fault(std::size_t, const std::exception&) override { report(railway_.faults); }
    void report_loss(std::size_t, PeerId) override { report(railway_.losses); }

    std::atomic<std::uint32_t> announced = 0;
    std::pair<std::uint32_t, Ports> begun;

private:
    void report(int& count)
    {
        count++;
        railway_.in(5, [this, epoch = epoch_] {
            if (epoch == railway_.epoch) {
                railway_.begin_epoch();
            }
        });
    }

    MultirailCluster& railway_;
    Rank rank_;
    std::uint32_t epoch_ = 0;
    Ports barred_;
};

MultirailCluster::MultirailCluster(Layout layout)
    : layout_(std::move(layout)), random_(layout_.rails.front().seed)
{
    for (const NetworkModel& weather : layout_.rails) {
        rails_.emplace_back(layout_.ranks, weather);
    }
    for (Rank rank = 0; rank < layout_.ranks; rank++) {
        channel::Setup setup = {{JobId(1), 2, layout_.ranks},
                                rank,
                                {rank},
                                os::Mapping::anonymous(link::shm::segment_size(1)),
                                {}};
        setup.rails.push_back(rails_.front().link_for(rank));
        setup.replay_limit = layout_.most_kept;
        if (rails_.size() > 1) {
            auto signals = std::make_unique<Signals>(*this, rank);
            signals_.push_back(signals.get());
            setup.routes = std::move(signals);
        }
        travellers_.push_back(std::make_unique<CheckingClient>(*this, rank, std::move(setup)));
    }
}

// It has no stripes if there is no rail.
channel::Route MultirailCluster::route(const Ports& barred, Rank one, Rank other) const
{
    std::uint32_t shared = 0;
    for (int rail = 0; rail < rail_count(); rail++) {
        if (!barred.contains({one, rail}) && !barred.contains({other, rail}) &&
            (rail < layout_.active_rails || shared == 0)) {
            shared |= 1U << rail;
        }
    }
    const int home = one % layout_.active_rails;
    return {std::uint8_t((shared >> home & 1) != 0 ? home : std::countr_zero(shared)), shared};
}

void MultirailCluster::bar(Rank rank, int rail)
{
    Ports barred = barred_;
    barred.emplace(rank, rail);
    for (Rank other = 0; other < layout_.ranks; other++) {
        if (route(barred, rank, other).bulk_rails == 0) {
            return;
        }
    }
    barred_ = barred;
    begin_epoch();
}

void MultirailCluster::take_back(Rank rank, int rail)
{
    if (barred_.erase({rank, rail}) != 0) {
        begin_epoch();
    }
}

// Ranks hear of both steps at different times, and the steps overlap, which is more than the hub allows.
void MultirailCluster::begin_epoch()
{
    epoch++;
    for (Signals* signals : signals_) {
        const int delay = int(random_() % 4);
        in(delay,
           [signals, next = epoch] { signals->announced = std::max(signals->announced.load(), next); });
        in(delay + 1 + int(random_() % 6),
           [signals, next = std::pair(epoch, barred_)] { signals->begun = std::max(signals->begun, next); });
    }
}

void MultirailCluster::step()
{
    now_++;
    while (!agenda_.empty() && agenda_.begin()->first <= now_) {
        agenda_.extract(agenda_.begin()).mapped()();
    }
    for (const auto& traveller : travellers_) {
        traveller->step();
    }
}

bool MultirailCluster::finish()
{
    constexpr int most_steps = 20'000;
    const auto has_settled = [this](const auto& one) {
        return now_ >= one->busy_until && one->channel.try_drain();
    };
    for (const int end = now_ + most_steps; now_ < end; step()) {
        if (unfinished == 0 && std::ranges::count_if(travellers_, has_settled) == layout_.ranks) {
            return true;
        }
    }
    return false;
}

} // namespace moor::unit
