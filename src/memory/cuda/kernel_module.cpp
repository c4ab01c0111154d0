#include "memory/cuda/kernel_module.hpp"

#include "memory/cuda/kernels.hpp"
#include "os/thread.hpp"
#include "util/error.hpp"
#include "util/log.hpp"

#include <utility>

namespace moor::memory::cuda {

// The driver loads each kernel only when it is looked up.
KernelModule::Functions KernelModule::load(Context context)
{
    const CurrentContext current(context);
    Module module = nullptr;
    check(driver().load_module(&module, kernel_source().c_str()), "compile Moor's kernels");
    Functions functions;
    for (const std::string& name : kernel_names()) {
        check(driver().find_function(&functions[name], module, name.c_str()), "load Moor's kernels");
    }
    return functions;
}

bool KernelModule::is_loaded()
{
    constexpr auto time_to_compile = std::chrono::seconds(1);
    if (!std::exchange(has_begun_, true)) {
        const auto task = std::make_shared<std::packaged_task<Functions(Context)>>(load);
        loading_ = task->get_future();
        const auto body = [task, context = context_](const std::stop_token&) { (*task)(context); };
        os::start_thread("moor-gpu-load", "loads the GPU's kernels", body).detach();
        loading_.wait_for(time_to_compile);
    }
    if (loading_.valid() && loading_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
        try {
            functions_ = loading_.get();
        } catch (const Error& error) {
            report(fmt::format("warning: datatypes and reductions in GPU memory will be slow, because {}",
                               error.what()));
        }
    }
    return !functions_.empty();
}

} // namespace moor::memory::cuda
