// Kernels. compile_ptx.py turns a module into a shared library, so the tests run the very PTX that a GPU
// gets.
#include "stand_in.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <string_view>

namespace stand_in {
namespace {

// As compile_ptx.py declares it. `run` returns false at a fault.
struct Kernel {
    using Translate = void* (*)(int device, std::uint64_t address, int size);

    bool (*run)(const void* const* arguments, unsigned blocks, unsigned threads, int device,
                Translate translate);
    int argument_sizes[16]; // ends with 0
};

// The compiler is beside this library, and so is what it has compiled.
void* load(std::string_view source)
{
    Dl_info self = {};
    dladdr(reinterpret_cast<void*>(&load), &self);
    const std::string folder = std::filesystem::path(self.dli_fname).parent_path();
    const std::string library = folder + "/" + std::to_string(std::hash<std::string_view>()(source)) + ".so";
    if (access(library.c_str(), R_OK) != 0) {
        const std::string command =
            "env -u LD_PRELOAD python3 '" + folder + "/compile_ptx.py' '" + library + "'";
        FILE* pipe = popen(command.c_str(), "we");
        if (pipe != nullptr) {
            std::fwrite(source.data(), 1, source.size(), pipe);
            pclose(pipe);
        }
    }
    return dlopen(library.c_str(), RTLD_NOW);
}

} // namespace
} // namespace stand_in

using namespace stand_in;

extern "C" {

// The real driver, too, may wait for all the context's work.
int cuModuleLoadData(void** module, const char* source)
{
    *module = refuses("kernels") ? nullptr : load(source);
    Lock lock(mutex);
    if (current_context() == nullptr) {
        return invalid_context;
    }
    wait_for_context(lock, current_context());
    return *module != nullptr ? success : invalid_ptx;
}

int cuModuleGetFunction(const Kernel** kernel, void* module, const char* name)
{
    *kernel = static_cast<const Kernel*>(dlsym(module, (std::string("kernel_") + name).c_str()));
    return *kernel != nullptr ? success : not_found;
}

int cuLaunchKernel(const Kernel* kernel, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned,
                   unsigned, unsigned, CUstream stream, void** arguments, void**)
{
    std::vector<std::string> values;
    for (int index = 0; kernel->argument_sizes[index] != 0; index++) {
        values.emplace_back(static_cast<const char*>(arguments[index]), kernel->argument_sizes[index]);
    }
    if (blocks == 0) {
        return invalid_value;
    }
    const Lock lock(mutex);
    counts["launches"]++;
    return enqueue(stream, [=] {
        std::vector<const void*> addresses(values.size());
        std::ranges::transform(values, addresses.begin(),
                               [](const std::string& value) { return value.data(); });
        if (!kernel->run(addresses.data(), blocks, threads, stream->context->device, for_kernel)) {
            stream->context->error = illegal_address;
        }
        return true;
    });
}

} // extern "C"
