// A channel's network links, one for each rail, and whether they may be used at the moment.
//
// A job with several rails has Routes, and can fail over. Its links are *halted* after a fault, and from the
// announcement of a new generation until Failover has reopened them.
#pragma once

#include "channel/callbacks.hpp"
#include "channel/routes.hpp"
#include "channel/wait_descriptors.hpp"

#include <array>

namespace moor::channel {

class RailSet {
public:
    explicit RailSet(Client& client) : client_(client) {}

    void add(std::unique_ptr<link::Link> rail);

    // Also opens the links of the first generation.
    void enable_failover(std::unique_ptr<Routes> routes);

    bool empty() const { return size_ == 0; }
    std::size_t size() const { return size_; }

    // Null if the rail is not in use.
    link::Link* operator[](std::size_t rail) const { return links_[rail].get(); }

    Bytes max_packet() const { return max_packet_; } // fits every rail that the job may come to use
    Bytes max_copied() const { return max_copied_; }

    // Returns `call(link)`. If that throws and the job can fail over, it halts, and returns false as a link
    // that is busy would.
    template <class Call>
    bool try_post(std::size_t rail, Call call)
    {
        try {
            return call(*links_[rail]);
        } catch (const std::exception& fault) {
            on_link_fault(rail, fault);
            return false;
        }
    }

    // Arms the links that have a bit in `rails`. Halted links wake nobody.
    WaitDescriptors arm_links(std::uint32_t rails);

    void close_links();

    bool can_fail_over() const { return routes_ != nullptr; }
    std::uint32_t generation() const { return generation_; }

    // While halted, no link may be touched, and some may be missing.
    bool is_halted() const { return announced_->load(std::memory_order_relaxed) != working_generation_; }

    // The rest is only for a job that can fail over.
    Route route_to(PeerId peer) const { return routes_->route_to(peer); }
    std::uint32_t packet_rails() const { return packet_rails_; } // a bit for each
    void freeze() { routes_->freeze(); }

    // Both halt until the next generation.
    void report_fault(std::size_t rail, const std::exception& fault);
    void report_loss(std::size_t rail, PeerId peer);

    // If a new generation has begun, adopts it and closes all links. Then call `open_links`.
    bool try_next_generation();
    void open_links();

private:
    static constexpr std::uint32_t no_generation = ~std::uint32_t{0};
    static constexpr std::atomic<std::uint32_t> first_generation = 0;

    void on_link_fault(std::size_t rail, const std::exception& fault);
    void halt();

    Client& client_;
    std::unique_ptr<Routes> routes_; // must outlive the links that it has opened
    const std::atomic<std::uint32_t>* announced_ = &first_generation;
    std::uint32_t generation_ = 0;
    std::uint32_t working_generation_ = 0; // the same, or `no_generation` after a fault
    std::uint32_t packet_rails_ = 0;
    std::size_t size_ = 0;
    std::array<std::unique_ptr<link::Link>, max_rails> links_;
    Bytes max_packet_ = 0;
    Bytes max_copied_ = 0;
};

} // namespace moor::channel
