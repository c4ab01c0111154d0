#include "channel/rail_set.hpp"

#include <algorithm>

namespace moor::channel {

void RailSet::set_first(std::unique_ptr<link::Link> rail)
{
    max_packet_ = rail->max_packet();
    max_copied_ = rail->max_copied();
    send_memory_ = os::Mapping::anonymous(rail->send_memory_size());
    rail->attach(send_memory());
    links_[0] = std::move(rail);
    size_ = 1;
}

void RailSet::enable_failover(std::unique_ptr<Routes> routes)
{
    routes_ = std::move(routes);
    announced_ = &routes_->announced_generation();
    max_packet_ = std::min(max_packet_, routes_->max_packet());
    size_ = routes_->rail_count();
    open_links();
}

WaitDescriptors RailSet::arm_links(std::uint32_t rails)
{
    WaitDescriptors descriptors;
    if (is_halted()) {
        descriptors.covers_all_links = false;
        return descriptors;
    }
    for (std::size_t rail = 0; rail < size_; rail++) {
        if ((rails >> rail & 1) == 0 || !links_[rail]) {
            continue;
        }
        if (const std::optional<int> number = links_[rail]->arm()) {
            descriptors.numbers[descriptors.count++] = *number;
        } else {
            descriptors.covers_all_links = false;
        }
    }
    return descriptors;
}

void RailSet::close_links()
{
    for (std::unique_ptr<link::Link>& link : links_) {
        link.reset();
    }
}

void RailSet::on_link_fault(std::size_t rail, const std::exception& fault)
{
    if (!can_fail_over()) {
        client_.on_fault(fault);
        throw; // the exception that `try_post` is handling
    }
    report_fault(rail, fault);
}

void RailSet::on_poll_error(std::size_t rail, const std::exception& fault)
{
    if (!can_fail_over() || has_listener_failed_) {
        throw; // the exception that `poll` is handling
    }
    report_fault(rail, fault);
}

void RailSet::halt()
{
    client_.check_buffers();
    working_generation_ = no_generation;
}

void RailSet::report_fault(std::size_t rail, const std::exception& fault)
{
    halt();
    routes_->report_fault(rail, fault);
}

void RailSet::report_loss(std::size_t rail, PeerId peer)
{
    halt();
    routes_->report_loss(rail, peer);
}

bool RailSet::try_next_generation()
{
    const std::uint32_t latest = routes_->update_generation();
    if (latest == generation_) {
        return false;
    }
    client_.check_buffers(); // closing the links discards their errors
    generation_ = working_generation_ = latest;
    close_links();
    return true;
}

void RailSet::open_links()
{
    packet_rails_ = 0;
    for (std::size_t rail = 0; rail < size_; rail++) {
        std::unique_ptr<link::Link>& link = links_.at(rail);
        try {
            if (!link) {
                link = routes_->open(rail);
                if (link) {
                    link->attach(send_memory());
                }
            }
            if (link && link->max_packet() < max_packet_) {
                fail("it takes packets of only {} bytes, and the job's have up to {}", link->max_packet(),
                     max_packet_);
            }
        } catch (const std::exception& fault) {
            report_fault(rail, fault);
            return;
        }
        packet_rails_ |= routes_->carries_packets(rail) ? 1U << rail : 0;
    }
    has_only_first_ = links_[0] && std::count(links_.begin(), links_.end(), nullptr) == max_rails - 1;
}

} // namespace moor::channel
