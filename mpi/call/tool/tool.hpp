// What the parts of the tool interface share.
#pragma once

#include "mpi/object/events.hpp"

#include <span>
#include <string_view>

namespace moor::mpi::tool {

// For the entry points. Tool calls have error codes of their own, and no error handler.
void require_initialized();
int error_code_of(const std::exception& error);

MPI_T_enum handle_of(const Enumeration& enumeration);

// For the last MPI_T_finalize.
void free_variable_handles();

// Either pointer may be null. The length counts the terminator; 0 asks how long the whole text is.
void give_text(std::string_view text, char* to, int* length);

template <class T>
void give(T* to, std::type_identity_t<T> value)
{
    if (to != nullptr) {
        *to = value;
    }
}

template <class T>
const T& at_index(std::span<const T> table, int index)
{
    if (index < 0 || index >= std::ssize(table)) {
        reject(MPI_T_ERR_INVALID_INDEX, "there is no index {}", index);
    }
    return table[index];
}

template <class T, class Predicate>
int index_where(std::span<const T> table, Predicate is_wanted)
{
    for (int index = 0; index < std::ssize(table); index++) {
        if (is_wanted(table[index])) {
            return index;
        }
    }
    reject(MPI_T_ERR_INVALID_NAME, "there is no such name");
}

} // namespace moor::mpi::tool
