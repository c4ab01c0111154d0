// Moor's kernels in one context. The driver compiles them when they are first needed, and may wait for all of
// the program's work before it loads them. So a thread does that, and Moor does without them if it takes
// long.
#pragma once

#include "memory/cuda/driver.hpp"

#include <future>
#include <string>

namespace moor::memory::cuda {

class KernelModule {
public:
    explicit KernelModule(Context context) : context_(context) {}

    // The first call starts to load it, and waits a little. If loading fails, this says so once.
    bool is_loaded();

    Function find(const std::string& name) const { return functions_.at(name); }

private:
    using Functions = std::map<std::string, Function>;

    static Functions load(Context context);

    Context context_;
    bool has_begun_ = false;
    std::future<Functions> loading_;
    Functions functions_;
};

} // namespace moor::memory::cuda
