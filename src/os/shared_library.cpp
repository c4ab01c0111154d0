#include "os/shared_library.hpp"

#include "os/descriptor.hpp"
#include "util/error.hpp"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <link.h>

#include <filesystem>
#include <span>
#include <vector>

namespace moor::os {
namespace {

// In glibc, an object's link_map is also its dlopen handle.
link_map* object_holding(const void* address)
{
    Dl_info info = {};
    void* object = nullptr;
    dladdr1(address, &info, &object, RTLD_DL_LINKMAP);
    return static_cast<link_map*>(object);
}

std::filesystem::path folder_of(const link_map* object)
{
    return std::filesystem::path(object->l_name).parent_path();
}

// The folders that a dlopen from this file searches, in order.
std::vector<std::filesystem::path> searched_folders()
{
    link_map* const self = object_holding(reinterpret_cast<const void*>(&searched_folders));
    Dl_serinfo size = {};
    dlinfo(self, RTLD_DI_SERINFOSIZE, &size);
    std::vector<Dl_serinfo> buffer(size.dls_size / sizeof size + 1, size);
    dlinfo(self, RTLD_DI_SERINFO, buffer.data());

    std::vector<std::filesystem::path> folders;
    for (const Dl_serpath& entry : std::span(&buffer[0].dls_serpath[0], size.dls_cnt)) {
        folders.emplace_back(entry.dls_name);
    }
    return folders;
}

void* open_library(const std::string& name)
{
    reserve_standard_streams();
    return dlopen(name.c_str(), RTLD_LAZY | RTLD_GLOBAL); // its own plugins need its symbols
}

} // namespace

std::string private_folder_of(const char* library)
{
    std::vector<std::filesystem::path> folders = searched_folders();
    if (void* loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD)) {
        folders = {folder_of(static_cast<link_map*>(loaded))};
        dlclose(loaded);
    }
    const auto system_folder = folder_of(object_holding(gnu_get_libc_version()));
    std::error_code ignored;
    for (const std::filesystem::path& folder : folders) {
        if (exists(folder / library, ignored)) {
            return equivalent(folder, system_folder, ignored) ? "" : absolute(folder, ignored).string();
        }
    }
    return {};
}

SharedLibrary::SharedLibrary(std::string name, std::string advice)
    : name_(std::move(name)), advice_(std::move(advice)), handle_(open_library(name_))
{
    if (handle_ == nullptr) {
        fail("cannot load {}: {}\n  try: {}", name_, dlerror(), advice_);
    }
}

void* SharedLibrary::optional_address_of(const char* symbol) const
{
    return dlsym(handle_, symbol);
}

void* SharedLibrary::address_of(const char* symbol) const
{
    void* address = optional_address_of(symbol);
    if (address == nullptr) {
        fail("{} is too old: it has no function {}\n  try: {}", name_, symbol, advice_);
    }
    return address;
}

} // namespace moor::os
