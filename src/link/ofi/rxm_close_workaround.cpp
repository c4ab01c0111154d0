#include "link/ofi/rxm_close_workaround.hpp"

#include "os/shared_library.hpp"
#include "util/error.hpp"

#include <map>
#include <mutex>

namespace moor::link::ofi {
namespace {

// ibv_poll_cq is an inline call through this member, which makes it part of libibverbs' ABI.
using PollQueue = decltype(ibv_context_ops::poll_cq);

// The drivers' own poll_cq functions. Entries are never removed, because another thread may still be in
// poll_as_flushed when the guard ends.
struct OriginalPolls {
    std::mutex mutex;
    std::map<ibv_context*, PollQueue> polls;
};

OriginalPolls& original_polls()
{
    static OriginalPolls& all = *new OriginalPolls();
    return all;
}

PollQueue original_poll(ibv_context* context)
{
    const std::lock_guard lock(original_polls().mutex);
    return original_polls().polls.try_emplace(context, context->ops.poll_cq).first->second;
}

thread_local bool is_closing = false;

int poll_as_flushed(ibv_cq* queue, int max_count, ibv_wc* completions)
{
    const int count = original_poll(queue->context)(queue, max_count, completions);
    for (int index = 0; is_closing && index < count; index++) {
        completions[index].status = IBV_WC_WR_FLUSH_ERR;
    }
    return count;
}

// The verbs provider gets its contexts from librdmacm, which has one for each device and lists them only
// once.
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

ibv_context* provider_context(std::string_view device)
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

RxmCloseGuard::RxmCloseGuard(std::string_view device) : context_(provider_context(device))
{
    if (context_ != nullptr) {
        original_poll(context_);
        context_->ops.poll_cq = poll_as_flushed;
        is_closing = true;
    }
}

RxmCloseGuard::~RxmCloseGuard()
{
    if (context_ != nullptr) {
        is_closing = false;
        context_->ops.poll_cq = original_poll(context_);
    }
}

} // namespace moor::link::ofi
