// A library that is loaded on first need, so that jobs which do not use it do not pay for it.
#pragma once

#include <string>

namespace moor::os {

// Never unloaded: libfabric and PMIx leave threads and exit handlers behind.
class SharedLibrary {
public:
    // `advice` ends the error message if the library or one of its functions is missing.
    SharedLibrary(std::string name, std::string advice);

    template <class Function>
    void find(Function*& function, const char* symbol) const
    {
        function = reinterpret_cast<Function*>(address_of(symbol));
    }

private:
    void* address_of(const char* symbol) const;

    std::string name_;
    std::string advice_;
    void* handle_;
};

// The folder from which this process has that library, or would load it, if its run path or LD_LIBRARY_PATH
// leads there. Empty if it would take the system's.
std::string private_folder_of(const char* library);

} // namespace moor::os
