// A library that is loaded on first need, so that jobs which do not use it do not pay for it.
#pragma once

#include <string>

namespace moor {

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

} // namespace moor
