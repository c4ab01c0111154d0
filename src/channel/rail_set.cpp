#include "channel/rail_set.hpp"

#include "link/fault.hpp"

#include <algorithm>

namespace moor::channel {

void RailSet::start(std::unique_ptr<link::Link> first, std::unique_ptr<Routes> routes)
{
    routes_ = std::move(routes);
    max_packet_ = std::min(first->max_packet(), routes_ ? routes_->max_packet() : INT64_MAX);
    max_copied_ = first->max_copied();
    send_memory_ = os::Mapping::anonymous(first->send_memory_size());
    first->attach(send_memory());
    links_[0] = std::move(first);
    size_ = routes_ ? routes_->rails().size() : 1;
}

void RailSet::request_check()
{
    is_check_requested_ = true;
    is_plain_ = false;
}

bool RailSet::take_check_request()
{
    if (!is_check_requested_.load(std::memory_order_relaxed)) {
        return false;
    }
    is_check_requested_ = false;
    update_plain();
    return true;
}

// The request is read last, so that one from another thread is not lost.
void RailSet::update_plain()
{
    is_plain_ = links_[0] && std::count(links_.begin(), links_.end(), nullptr) == max_rails - 1;
    if (is_check_requested_) {
        is_plain_ = false;
    }
}

WaitDescriptors RailSet::arm_links(std::uint32_t rails)
{
    WaitDescriptors descriptors;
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

void RailSet::open(std::size_t rail)
{
    std::unique_ptr<link::Link> link = routes_->open(rail);
    if (link->max_packet() < max_packet_) {
        fail("it takes packets of only {} bytes, and the job's have up to {}", link->max_packet(),
             max_packet_);
    }
    link->attach(send_memory());
    links_[rail] = std::move(link);
    if (routes_->rails()[rail].carries_packets) {
        expect_packets(rail);
    }
    update_plain();
}

void RailSet::close(std::size_t rail, bool will_reopen)
{
    routes_->close(rail, std::move(links_[rail]), will_reopen);
    update_plain();
}

void RailSet::close_links()
{
    for (std::unique_ptr<link::Link>& link : links_) {
        link.reset();
    }
}

bool RailSet::is_fatal(const std::exception& fault) const
{
    const auto* transfer_fault = dynamic_cast<const link::Fault*>(&fault);
    return !routes_ || (size_ == 1 && transfer_fault != nullptr && transfer_fault->is_local);
}

void RailSet::on_post_error(std::size_t rail, const std::exception& fault)
{
    if (is_fatal(fault)) {
        client_.on_fault(fault);
        throw; // the exception that `try_post` is handling
    }
    note_error(Fault::Type::refused_post, rail, fault);
}

void RailSet::on_poll_error(std::size_t rail, const std::exception& fault)
{
    if (is_fatal(fault) || has_listener_failed_) {
        throw; // the exception that `poll` is handling
    }
    note_error(Fault::Type::failed_packet, rail, fault);
}

// A failed transfer with no peer was an injected packet. Probes will show who has lost it.
void RailSet::note_error(Fault::Type type, std::size_t rail, const std::exception& fault)
{
    const auto* transfer_fault = dynamic_cast<const link::Fault*>(&fault);
    if (transfer_fault == nullptr) {
        add_fault({Fault::Type::broken_link, std::uint8_t(rail), {}, fault.what()});
    } else if (transfer_fault->peer) {
        add_fault({type, std::uint8_t(rail), *transfer_fault->peer, fault.what()});
    }
}

// A failed transfer is added with no text, just before its link throws the error.
void RailSet::add_fault(Fault fault)
{
    Fault* last = faults_.empty() ? nullptr : &faults_.back();
    if (last == nullptr || last->peer != fault.peer || last->rail != fault.rail ||
        fault.type > Fault::Type::failed_packet) {
        faults_.push_back(std::move(fault));
    } else if (last->text.empty()) {
        last->text = std::move(fault.text);
    }
    request_check();
}

} // namespace moor::channel
