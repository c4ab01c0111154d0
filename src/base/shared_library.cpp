#include "base/shared_library.hpp"

#include "base/error.hpp"

#include <dlfcn.h>

namespace moor {

SharedLibrary::SharedLibrary(std::string name, std::string advice)
    : name_(std::move(name)),
      advice_(std::move(advice)),
      handle_(dlopen(name_.c_str(), RTLD_LAZY | RTLD_GLOBAL)) // its own plugins need its symbols
{
    if (handle_ == nullptr) {
        fail("cannot load {}: {}\n  try: {}", name_, dlerror(), advice_);
    }
}

void* SharedLibrary::address_of(const char* symbol) const
{
    void* address = dlsym(handle_, symbol);
    if (address == nullptr) {
        fail("{} is too old: it has no function {}\n  try: {}", name_, symbol, advice_);
    }
    return address;
}

} // namespace moor
