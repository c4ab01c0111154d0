#include "link/ofi/rxm_close_workaround.hpp"

#include "os/shared_library.hpp"
#include "util/error.hpp"

#include <map>
#include <mutex>

namespace moor::link::ofi {
namespace {

// ibv_poll_cq is an inline call through this member, which makes it part of libibverbs' ABI.
using PollQueue = decltype(ibv_context_ops::poll_cq);

// Entries stay, because another user of the device may be in poll_as_flushed when the shutter goes.
struct Drivers {
    std::mutex mutex;
    std::map<ibv_context*, PollQueue> polls;
};

Drivers& drivers()
{
    static Drivers& all = *new Drivers();
    return all;
}

PollQueue drivers_poll(ibv_context* context)
{
    const std::lock_guard lock(drivers().mutex);
    return drivers().polls.try_emplace(context, context->ops.poll_cq).first->second;
}

thread_local bool is_closing = false;

int poll_as_flushed(ibv_cq* queue, int most, ibv_wc* completions)
{
    const int count = drivers_poll(queue->context)(queue, most, completions);
    for (int index = 0; is_closing && index < count; index++) {
        completions[index].status = IBV_WC_WR_FLUSH_ERR;
    }
    return count;
}

// The provider takes its contexts from librdmacm, which has one for each device. It lists them only once.
ibv_context** list_contexts()
{
    try {
        ibv_context** (*get_devices)(int*) = nullptr;
        os::SharedLibrary("librdmacm.so.1", "").find(get_devices, "rdma_get_devices");
        return get_devices(nullptr);
    } catch (const Error&) {
        return nullptr;
    }
}

ibv_context* providers_context(std::string_view device)
{
    static ibv_context** const contexts = list_contexts(); // never freed, which keeps them open
    for (ibv_context** context = contexts; context != nullptr && *context != nullptr; context++) {
        if ((*context)->device->name == device) {
            return *context;
        }
    }
    return nullptr;
}

} // namespace

RxmCloseGuard::RxmCloseGuard(std::string_view device) : context_(providers_context(device))
{
    if (context_ != nullptr) {
        drivers_poll(context_);
        context_->ops.poll_cq = poll_as_flushed;
        is_closing = true;
    }
}

RxmCloseGuard::~RxmCloseGuard()
{
    if (context_ != nullptr) {
        is_closing = false;
        context_->ops.poll_cq = drivers_poll(context_);
    }
}

} // namespace moor::link::ofi
