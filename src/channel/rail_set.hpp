// A channel's network links, one for each rail, and whether they may be used at the moment.
//
// A job with several rails has Routes, and can fail over. Its links are *halted* after a fault, and from the
// announcement of a new generation until Failover has reopened them.
#pragma once

#include "channel/callbacks.hpp"
#include "channel/routes.hpp"
#include "channel/wait_descriptors.hpp"
#include "os/mapping.hpp"

#include <array>

namespace moor::channel {

class RailSet {
public:
    explicit RailSet(Client& client) : client_(client) {}

    // Call it once. Routes opens any others.
    void set_first(std::unique_ptr<link::Link> rail);

    // Also opens the links of the first generation.
    void enable_failover(std::unique_ptr<Routes> routes);

    bool empty() const { return size_ == 0; }
    std::size_t size() const { return size_; }

    // Null if the rail is not in use.
    link::Link* operator[](std::size_t rail) const { return links_[rail].get(); }

    Bytes max_packet() const { return max_packet_; } // fits every rail that the job may come to use
    Bytes max_copied() const { return max_copied_; }

    // For the SendRing. Every link has it attached, and it outlasts them all.
    std::span<std::byte> send_memory() const
    {
        return {send_memory_.data(), std::size_t(send_memory_.size())};
    }

    // Returns whether anything happened. If the link throws and the job can fail over, it halts.
    bool poll(std::size_t rail, link::Listener& listener)
    {
        polled_rail_ = rail;
        try {
            return links_[rail]->poll(listener);
        } catch (const std::exception& fault) {
            on_poll_error(rail, fault);
            return false;
        }
    }

    // Runs a listener's work, so that `poll` does not take its exceptions for the link's.
    void as_listener(auto work)
    {
        try {
            work();
        } catch (...) {
            has_listener_failed_ = true;
            throw;
        }
    }

    std::size_t polled_rail() const { return polled_rail_; }

    // Whether only the first rail is open, which is so unless several are active or a standby is in use.
    bool has_only_first() const { return has_only_first_; }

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
    void on_poll_error(std::size_t rail, const std::exception& fault);
    void halt();

    Client& client_;
    std::unique_ptr<Routes> routes_; // must outlive the links that it has opened
    const std::atomic<std::uint32_t>* announced_ = &first_generation;
    std::uint32_t generation_ = 0;
    std::uint32_t working_generation_ = 0; // the same, or `no_generation` after a fault
    std::uint32_t packet_rails_ = 0;
    std::size_t size_ = 0;
    std::size_t polled_rail_ = 0;
    bool has_only_first_ = true;
    bool has_listener_failed_ = false;
    os::Mapping send_memory_; // must outlive the links too
    std::array<std::unique_ptr<link::Link>, max_rails> links_;
    Bytes max_packet_ = 0;
    Bytes max_copied_ = 0;
};

} // namespace moor::channel
