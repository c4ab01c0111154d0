// A channel's network links, one for each rail that is in use, and the faults that they have reported.
#pragma once

#include "channel/callbacks.hpp"
#include "channel/routes.hpp"
#include "channel/wait_descriptors.hpp"
#include "os/mapping.hpp"

#include <array>
#include <atomic>
#include <vector>

namespace moor::channel {

class RailSet {
public:
    struct Fault {
        enum class Type : std::uint8_t { refused_post, failed_packet, failed_transfer, broken_link };

        Type type;
        std::uint8_t rail;
        PeerId peer; // unless the link is broken
        std::string text;
    };

    explicit RailSet(Client& client) : client_(client) {}

    // Call it once. With no `routes`, the first rail is the only one, and its faults end the job.
    void start(std::unique_ptr<link::Link> first, std::unique_ptr<Routes> routes);

    bool empty() const { return size_ == 0; }
    std::size_t size() const { return size_; }
    Routes* routes() const { return routes_.get(); }

    // Null if the rail is not in use.
    link::Link* operator[](std::size_t rail) const { return links_[rail].get(); }

    Bytes max_packet() const { return max_packet_; } // fits every rail that the job may come to use
    Bytes max_copied() const { return max_copied_; }

    // For the SendRing. Every link has it attached, and it outlasts them all.
    std::span<std::byte> send_memory() const
    {
        return {send_memory_.data(), std::size_t(send_memory_.size())};
    }

    // Whether a poll has nothing to do but to poll the first rail.
    bool is_plain() const { return is_plain_.load(std::memory_order_relaxed); }

    // Any thread may make the request, without the lock.
    void request_check();
    bool take_check_request();

    // Returns whether anything happened.
    bool poll(std::size_t rail, link::Listener& listener)
    {
        polled_rail_ = rail;
        try {
            return links_[rail]->poll(listener);
        } catch (const std::exception& fault) {
            on_poll_error(rail, fault);
            return true;
        }
    }

    void cancel_bulk(std::size_t rail, PeerId peer, link::Listener& listener)
    {
        polled_rail_ = rail;
        links_[rail]->cancel_bulk(peer, listener);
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

    std::size_t polled_rail() const { return polled_rail_; } // whose link is calling its listener

    // A bit for each rail on which a packet may arrive.
    std::uint32_t packet_rails() const { return packet_rails_; }
    void expect_packets(std::size_t rail) { packet_rails_ |= 1U << rail; }

    // Returns `call(link)`. If that throws, it notes the fault, and returns false as a link that is busy
    // would.
    template <class Call>
    bool try_post(std::size_t rail, Call call)
    {
        try {
            return call(*links_[rail]);
        } catch (const std::exception& fault) {
            on_post_error(rail, fault);
            return false;
        }
    }

    void add_fault(Fault fault);
    std::vector<Fault> take_faults() { return std::exchange(faults_, {}); }

    // Arms the links that have a bit in `rails`.
    WaitDescriptors arm_links(std::uint32_t rails);

    // Only with Routes. `open` throws an Error if it fails.
    void open(std::size_t rail);
    void close(std::size_t rail, bool will_reopen);

    void close_links(); // for good

private:
    void on_post_error(std::size_t rail, const std::exception& fault);
    void on_poll_error(std::size_t rail, const std::exception& fault);
    bool is_fatal(const std::exception& fault) const;
    void note_error(Fault::Type type, std::size_t rail, const std::exception& fault);
    void update_plain();

    Client& client_;
    std::unique_ptr<Routes> routes_; // must outlive the links that it has opened
    std::atomic<bool> is_plain_ = true;
    std::atomic<bool> is_check_requested_ = false;
    bool has_listener_failed_ = false;
    std::uint32_t packet_rails_ = 1;
    std::size_t size_ = 0;
    std::size_t polled_rail_ = 0;
    std::vector<Fault> faults_;
    os::Mapping send_memory_; // must outlive the links too
    std::array<std::unique_ptr<link::Link>, max_rails> links_;
    Bytes max_packet_ = 0;
    Bytes max_copied_ = 0;
};

} // namespace moor::channel
