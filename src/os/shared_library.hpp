// Loads a library with dlopen on first need, so that jobs which do not use it do not pay for it.
#pragma once

#include <string>

namespace moor::os {

// The library is never unloaded, because libfabric and PMIx leave threads and exit handlers behind.
class SharedLibrary {
public:
    // `advice` ends the error message if the library or one of its functions is missing.
    SharedLibrary(std::string name, std::string advice);

    template <class Function>
    void find(Function*& function, const char* symbol) const
    {
        function = reinterpret_cast<Function*>(address_of(symbol));
    }

    // The function is null if the library lacks it.
    template <class Function>
    void find_optional(Function*& function, const char* symbol) const
    {
        function = reinterpret_cast<Function*>(optional_address_of(symbol));
    }

private:
    void* optional_address_of(const char* symbol) const;
    void* address_of(const char* symbol) const;

    std::string name_;
    std::string advice_;
    void* handle_;
};

// The folder from which this process has loaded `library`, or would load it, by its run path or
// LD_LIBRARY_PATH. Empty if that is the system's library folder.
std::string private_folder_of(const char* library);

} // namespace moor::os
