#include "testsuite/unit/channel/trace.hpp"

namespace moor::unit {
namespace {

std::string describe(const channel::RepairState& repair)
{
    constexpr const char* steps[] = {"committed", "draining", "ready"};
    std::string text =
        fmt::format("generation {} {}{}{}", repair.generation, steps[int(repair.step)],
                    repair.is_planned ? ", planned" : "", repair.is_drained ? ", drained" : "");
    for (const channel::RailOffer& offer : repair.offers) {
        text +=
            fmt::format(" [link {}, penalty {}, connection {}]", offer.link, offer.penalty, offer.connection);
    }
    return text;
}

std::string describe(const MultirailCluster::Report& report)
{
    constexpr const char* causes[] = {"lost", "silent", "error", "slow"};
    constexpr const char* outcomes[] = {"reconnected", "left", "stayed", "stuck"};
    return fmt::format("{} reports peer {} on rail {}: {}, {}; {}", report.rank, int(report.peer),
                       report.fault.rail, causes[int(report.fault.cause)], outcomes[int(report.outcome)],
                       report.fault.detail);
}

std::string describe(const RailModel& model)
{
    constexpr const char* deaths[] = {"RDMA that hangs", "RDMA that fails", "RDMA that reconnects"};
    return fmt::format("a rail of {}, with {} exposures{}", model.is_tcp() ? "TCP" : deaths[int(model.death)],
                       model.max_exposures, model.sends_ahead ? ", that sends ahead" : "");
}

} // namespace

void print_event(const MultirailCluster& cluster, const std::string& text)
{
    fmt::print("# {:7.3f} {}\n", seconds(cluster.now() - Timeline::start), text);
    std::fflush(stdout);
}

void print_unfinished(MultirailCluster& cluster)
{
    for (Rank one = 0; one < cluster.layout().ranks; one++) {
        for (Rank other = 0; other < cluster.layout().ranks; other++) {
            if (cluster.unfinished_between(one, other) == 0) {
                continue;
            }
            const channel::Peer& peer = cluster[one].peer(other);
            print_event(cluster,
                        fmt::format("{} to {}: open {}, acked {}, backlog {}, bulk {}, marked {}, stalled {}",
                                    one, other, peer.stream.is_open(), peer.stream.are_packets_acked(),
                                    !peer.backlog.empty(), peer.bulk.has_in_flight(), peer.transfers.marked,
                                    peer.stall.is_stalled()));
        }
    }
}

void trace(MultirailCluster& cluster)
{
    const MultirailCluster::Layout& layout = cluster.layout();
    print_event(cluster,
                fmt::format("{} ranks, {} active rails, scatters {}, separate jobs {}, replay limit {}",
                            layout.ranks, layout.active_rails, layout.scatters, layout.has_separate_jobs,
                            layout.replay_limit));
    print_event(cluster, fmt::format("signals: {}% lost, only relayed {}", cluster.signals.loss_percent,
                                     cluster.signals.are_direct_blocked));
    for (const RailModel& model : layout.rails) {
        print_event(cluster, describe(model));
    }
    using Texts = std::map<std::pair<Rank, Rank>, std::string>;
    cluster.on_signal = [&cluster, last = Texts()](Rank from, Rank to, const Encoded& bytes) mutable {
        const std::string text = describe(decode<channel::Signal>(bytes).repair);
        if (std::exchange(last[{from, to}], text) != text) {
            print_event(cluster, fmt::format("{} tells {}: {}", from, to, text));
        }
    };
    cluster.on_report = [&cluster](const auto& report) { print_event(cluster, describe(report)); };
}

} // namespace moor::unit
