#include "mpi/fortran/sentinels.hpp"

#include "mpi/fortran/arguments.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstddef>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

// The linker's names for the two ends of this library.
extern "C" [[gnu::visibility("hidden")]] char __ehdr_start[], _end[];

namespace moor::fortran {
namespace {

struct SentinelSymbol {
    const char* name;
    const void* bound; // the copy that this library uses
    std::size_t size;
};

#define SENTINEL(variable, name)                                                                             \
    SentinelSymbol                                                                                           \
    {                                                                                                        \
        name, &(variable), sizeof(variable)                                                                  \
    }

// Any object that defines or sees one of these symbols also defines or sees the first.
const SentinelSymbol sentinel_symbols[] = {
    SENTINEL(first_block, "mpipriv1_"),
    SENTINEL(second_block, "mpipriv2_"),
    SENTINEL(text_block, "mpiprivc_"),
    SENTINEL(unweighted, "mpifcmb5_"),
    SENTINEL(weights_empty, "mpifcmb9_"),
    SENTINEL(buffer_automatic, "mpifcmba_"),
    SENTINEL(f08_bottom, "MPIR_F08_MPI_BOTTOM"),
    SENTINEL(f08_in_place, "MPIR_F08_MPI_IN_PLACE"),
    SENTINEL(f08_status_ignore, "MPIR_F08_MPI_STATUS_IGNORE_OBJ"),
    SENTINEL(f08_statuses_ignore, "MPIR_F08_MPI_STATUSES_IGNORE_OBJ"),
    SENTINEL(f08_errcodes_ignore, "__mpi_f08_link_constants_MOD_mpi_errcodes_ignore"),
    SENTINEL(f08_argvs_null, "__mpi_f08_link_constants_MOD_mpi_argvs_null"),
    SENTINEL(f08_argv_null, "__mpi_f08_link_constants_MOD_mpi_argv_null"),
    SENTINEL(f08_unweighted, "__mpi_f08_link_constants_MOD_mpi_unweighted"),
    SENTINEL(f08_weights_empty, "__mpi_f08_link_constants_MOD_mpi_weights_empty"),
    SENTINEL(f08_buffer_automatic, "__mpi_f08_link_constants_MOD_mpi_buffer_automatic"),
};

// How many objects the process has loaded and unloaded so far.
using LoadCounts = std::pair<unsigned long long, unsigned long long>;

struct SentinelCopies {
    LoadCounts counts;
    std::map<std::uintptr_t, const SentinelSymbol*> by_end;

    const void* translate(const void* address) const
    {
        const auto place = reinterpret_cast<std::uintptr_t>(address);
        const auto next = by_end.upper_bound(place);
        if (next == by_end.end() || next->first - place > next->second->size) {
            return address;
        }
        return static_cast<const char*>(next->second->bound) + (next->second->size - (next->first - place));
    }
};

LoadCounts load_counts()
{
    LoadCounts counts;
    const auto read = [](dl_phdr_info* object, std::size_t, void* result) {
        *static_cast<LoadCounts*>(result) = {object->dlpi_adds, object->dlpi_subs};
        return 1;
    };
    dl_iterate_phdr(read, &counts);
    return counts;
}

std::vector<std::string> loaded_objects()
{
    std::vector<std::string> names;
    const auto add = [](dl_phdr_info* object, std::size_t, void* result) {
        static_cast<std::vector<std::string>*>(result)->emplace_back(object->dlpi_name);
        return 0;
    };
    dl_iterate_phdr(add, &names);
    return names;
}

// It holds no object open, so that the program can still unload one.
SentinelCopies find_copies()
{
    SentinelCopies copies = {load_counts(), {}};
    for (const std::string& name : loaded_objects()) {
        void* object = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
        if (object == nullptr) {
            continue;
        }
        for (const SentinelSymbol& symbol : sentinel_symbols) {
            const void* copy = dlsym(object, symbol.name);
            if (copy == nullptr) {
                break;
            }
            copies.by_end[reinterpret_cast<std::uintptr_t>(copy) + symbol.size] = &symbol;
        }
        dlclose(object);
    }
    return copies;
}

// What dlopen loads joins the global scope only after its constructors have run, if at all.
[[gnu::constructor]] void bound_the_copies()
{
    void* program = dlopen(nullptr, RTLD_LAZY);
    if (dlsym(program, "MPIR_F_NeedInit") != nullptr) {
        detail::copies_start = reinterpret_cast<std::uintptr_t>(__ehdr_start);
        detail::copies_size = reinterpret_cast<std::uintptr_t>(_end) - detail::copies_start;
    }
    dlclose(program);
}

} // namespace

// The mutex is not held over dlopen, which waits for other threads' constructors. Those may come here.
const void* detail::search_copies(const void* address)
{
    static std::mutex mutex;
    static auto* known = new SentinelCopies; // never destroyed, for programs that call MPI as they exit
    const LoadCounts counts = load_counts();
    {
        const std::lock_guard lock(mutex);
        if (known->counts == counts) {
            return known->translate(address);
        }
    }
    SentinelCopies found = find_copies();
    const std::lock_guard lock(mutex);
    *known = std::move(found);
    return known->translate(address);
}

} // namespace moor::fortran
