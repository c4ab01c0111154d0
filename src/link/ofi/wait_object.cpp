#include "link/ofi/wait_object.hpp"

#include "link/ofi/library.hpp"
#include "os/descriptor.hpp"
#include "plan/providers.hpp"

#include <utility>

namespace moor::link::ofi {
namespace {

// What older releases put in such wait objects has not been checked.
constexpr std::uint32_t first_with_wait_objects = FI_VERSION(1, 17);

} // namespace

WaitObject::WaitObject(const Domain& domain, fid_ep* endpoint) : domain_(domain)
{
    if (library().version() < first_with_wait_objects) {
        return;
    }
    opens_on_first_use_ = domain.provider().wait_object == plan::WaitObject::of_domain;
    if (domain.provider().wait_object == plan::WaitObject::of_endpoint) {
        bind_counter(endpoint);
    }
}

void WaitObject::open_queue()
{
    os::reserve_standard_streams();
    fi_cq_attr attributes = {};
    attributes.size = 1;
    attributes.format = FI_CQ_FORMAT_CONTEXT;
    attributes.wait_obj = FI_WAIT_FD;
    fid_cq* queue = nullptr;
    if (fi_cq_open(domain_.get(), &attributes, &queue, nullptr) == 0) {
        queue_.reset(queue);
        watch(&queue->fid);
    }
}

// A counter gives its descriptor only through a wait set, which libfabric 2 deprecates and still has. ofi_rxm
// counts only its own fetching atomics as remote reads, and Moor does not use those.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
void WaitObject::bind_counter(fid_ep* endpoint)
{
    fi_wait_attr set_attributes = {FI_WAIT_FD, 0};
    fid_wait* wait_set = nullptr;
    if (fi_wait_open(domain_.fabric(), &set_attributes, &wait_set) != 0) {
        return;
    }
    wait_set_.reset(wait_set);

    fi_cntr_attr attributes = {FI_CNTR_EVENTS_COMP, FI_WAIT_SET, wait_set, 0};
    fid_cntr* counter = nullptr;
    if (fi_cntr_open(domain_.get(), &attributes, &counter, nullptr) != 0) {
        return;
    }
    counter_.reset(counter);
    if (fi_ep_bind(endpoint, &counter->fid, FI_REMOTE_READ) == 0) {
        watch(&wait_set->fid);
    }
}
#pragma GCC diagnostic pop

void WaitObject::watch(fid* object)
{
    watched_ = fi_control(object, FI_GETWAIT, &descriptor_) == 0 ? object : nullptr;
}

std::optional<int> WaitObject::arm()
{
    if (std::exchange(opens_on_first_use_, false)) {
        open_queue();
    }
    const bool is_armed = watched_ != nullptr && fi_trywait(domain_.fabric(), &watched_, 1) == 0;
    return is_armed ? std::optional(descriptor_) : std::nullopt;
}

} // namespace moor::link::ofi
