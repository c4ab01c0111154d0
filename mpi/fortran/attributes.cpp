#include "mpi/fortran/attributes.hpp"

#include <bit>
#include <map>
#include <mutex>
#include <optional>
#include <set>

namespace moor::fortran {
namespace {

static_assert(std::endian::native == std::endian::little, "MPI-1 uses an MPI_Aint's first bytes as an int");

struct KeyvalState {
    CopyProcedure* copy;
    DeleteProcedure* destroy;
    MPI_Aint extra_state;
    bool is_narrow;

    auto rank() const
    {
        return std::tuple(reinterpret_cast<MPI_Aint>(copy), reinterpret_cast<MPI_Aint>(destroy), extra_state,
                          is_narrow);
    }

    bool operator<(const KeyvalState& other) const { return rank() < other.rank(); }
};

// The C interface does not report the end of a key, or of an attribute whose key C created. Their storage is
// never freed, so equal values share it.
struct Storage {
    std::mutex mutex;
    std::set<KeyvalState> states;
    std::map<MPI_Aint, long> uses; // a box is the address of a key in this map
    std::set<const void*> boxes;
};

// Never destroyed, because programs call MPI from their own exit handlers.
Storage& storage()
{
    static auto* only = new Storage;
    return *only;
}

std::optional<MPI_Aint> unbox(const void* attribute)
{
    const std::lock_guard lock(storage().mutex);
    if (!storage().boxes.contains(attribute)) {
        return std::nullopt;
    }
    return *static_cast<const MPI_Aint*>(attribute);
}

void release_if_box(const void* attribute)
{
    const std::lock_guard lock(storage().mutex);
    if (storage().boxes.contains(attribute)) {
        const auto entry = storage().uses.find(*static_cast<const MPI_Aint*>(attribute));
        if (--entry->second == 0) {
            storage().boxes.erase(attribute);
            storage().uses.erase(entry);
        }
    }
}

bool is_predefined(int keyval)
{
    return (keyval >= MPI_TAG_UB && keyval <= MPI_APPNUM + 1) ||
           (keyval >= MPI_WIN_BASE && keyval <= MPI_WIN_MODEL + 1);
}

} // namespace

void* box(MPI_Aint value)
{
    const std::lock_guard lock(storage().mutex);
    const auto entry = storage().uses.try_emplace(value).first;
    entry->second++;
    storage().boxes.insert(&entry->first);
    return const_cast<MPI_Aint*>(&entry->first);
}

int c_keyval(int keyval)
{
    return is_predefined(keyval) && keyval % 2 == 0 ? keyval - 1 : keyval;
}

MPI_Aint fortran_attribute(int keyval, void* attribute)
{
    if (!is_predefined(keyval) || c_keyval(keyval) == MPI_WIN_BASE) {
        return unbox(attribute).value_or(reinterpret_cast<MPI_Aint>(attribute));
    }
    return c_keyval(keyval) == MPI_WIN_SIZE ? *static_cast<MPI_Aint*>(attribute)
                                            : *static_cast<int*>(attribute);
}

void* keyval_state(CopyProcedure* copy, DeleteProcedure* destroy, MPI_Aint extra_state, bool is_narrow)
{
    const std::lock_guard lock(storage().mutex);
    return const_cast<KeyvalState*>(&*storage().states.insert({copy, destroy, extra_state, is_narrow}).first);
}

int copy_attribute(int object, int keyval, void* state, void* value_in, void* value_out, int* flag)
{
    KeyvalState key = *static_cast<const KeyvalState*>(state);
    MPI_Aint original = fortran_attribute(keyval, value_in);
    MPI_Aint copy = 0;
    MPI_Fint code = MPI_SUCCESS;
    *flag = 0;
    key.copy(&object, &keyval, &key.extra_state, &original, &copy, flag, &code);
    if (code == MPI_SUCCESS && *flag != 0) {
        // A pointer of C's that was only duplicated stays a pointer.
        const bool is_pointer = copy == reinterpret_cast<MPI_Aint>(value_in) && !unbox(value_in);
        *static_cast<void**>(value_out) =
            is_pointer ? value_in : box(key.is_narrow ? static_cast<int>(copy) : copy);
    }
    return code;
}

int delete_attribute(int object, int keyval, void* value, void* state)
{
    KeyvalState key = *static_cast<const KeyvalState*>(state);
    MPI_Aint integer = fortran_attribute(keyval, value);
    MPI_Fint code = MPI_SUCCESS;
    key.destroy(&object, &keyval, &integer, &key.extra_state, &code);
    if (code == MPI_SUCCESS) {
        release_if_box(value);
    }
    return code;
}

} // namespace moor::fortran
