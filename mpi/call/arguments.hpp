// The checks and conversions that stand between an entry point and its body. mpi/api/kinds.py names them.
#pragma once

#include "mpi/object/communicator.hpp"
#include "mpi/object/datatype.hpp"
#include "mpi/object/error_codes.hpp"
#include "mpi/object/group.hpp"
#include "mpi/object/info.hpp"
#include "mpi/object/library.hpp"
#include "mpi/object/message.hpp"
#include "mpi/object/operator.hpp"
#include "mpi/object/request.hpp"
#include "mpi/object/session.hpp"

#include <climits>
#include <span>
#include <string_view>
#include <vector>

namespace moor::mpi {

class File;
class Window;

// An argument, and its name in the standard. Once inlined, the name costs nothing unless a check fails.
template <class T>
struct Named {
    const char* name;
    T value;
};

template <class T>
Named<T> named(const char* name, T value)
{
    return {name, value};
}

[[noreturn, gnu::cold]] void reject_null(const char* name);
[[noreturn, gnu::cold]] void reject_handle(const char* name, abi::Key key, abi::Key null, int error_class,
                                           const char* noun);
[[noreturn, gnu::cold]] void reject_rank(const char* name, Rank rank, const Communicator& comm,
                                         int error_class);

template <class T>
T* non_null(Named<T*> pointer)
{
    if (pointer.value == nullptr) [[unlikely]] {
        reject_null(pointer.name);
    }
    return pointer.value;
}

template <class T>
T& output(Named<T*> pointer)
{
    return *non_null(pointer);
}

// Handles.

template <class T>
[[gnu::always_inline]] inline T& object(Named<typename T::Handle> handle)
{
    T* found = find<T>(handle.value);
    if (found == nullptr) [[unlikely]] {
        reject_handle(handle.name, abi::key_of(handle.value), abi::key_of(T::null_handle), T::error_class,
                      T::noun);
    }
    return *found;
}

template <class T>
T* optional_object(Named<typename T::Handle> handle)
{
    return handle.value == T::null_handle ? nullptr : &object<T>(handle);
}

template <class T>
T& object_at(Named<typename T::Handle*> address)
{
    return object<T>(named(address.name, output(address)));
}

template <class T>
class Deferred {
public:
    explicit Deferred(Named<typename T::Handle> handle) : handle_(handle) {}

    bool is_null() const { return handle_.value == T::null_handle; }
    T& get() const { return object<T>(handle_); }
    Named<typename T::Handle> handle() const { return handle_; }

private:
    Named<typename T::Handle> handle_;
};

// Numbers.

inline int natural(Named<int> number)
{
    if (number.value < 0) [[unlikely]] {
        reject(MPI_ERR_ARG, "{} is {}, which is negative", number.name, number.value);
    }
    return number.value;
}

template <class Integer>
Count count_argument(Named<Integer> count)
{
    if (count.value < 0) [[unlikely]] {
        reject(MPI_ERR_COUNT, "{} is {}, which is negative", count.name, Count(count.value));
    }
    return count.value;
}

template <class Integer>
void store_count(Integer* to, Count count)
{
    *to = std::in_range<Integer>(count) ? static_cast<Integer>(count) : MPI_UNDEFINED;
}

// Ranks and tags. On an intercommunicator a rank is one of the remote group.

constexpr int largest_tag = INT_MAX;

inline bool is_peer(Rank rank, const Communicator& comm)
{
    return static_cast<unsigned>(rank) < static_cast<unsigned>(comm.remote_size());
}

inline Rank destination_argument(Named<int> rank, const Communicator& comm)
{
    if (!is_peer(rank.value, comm) && rank.value != MPI_PROC_NULL) [[unlikely]] {
        reject_rank(rank.name, rank.value, comm, MPI_ERR_RANK);
    }
    return rank.value;
}

inline Rank source_argument(Named<int> rank, const Communicator& comm)
{
    if (!is_peer(rank.value, comm) && rank.value != MPI_ANY_SOURCE && rank.value != MPI_PROC_NULL)
        [[unlikely]] {
        reject_rank(rank.name, rank.value, comm, MPI_ERR_RANK);
    }
    return rank.value;
}

inline Rank root_argument(Named<int> rank, const Communicator& comm)
{
    if (!is_peer(rank.value, comm) &&
        !(comm.is_inter() && (rank.value == MPI_ROOT || rank.value == MPI_PROC_NULL))) [[unlikely]] {
        reject_rank(rank.name, rank.value, comm, MPI_ERR_ROOT);
    }
    return rank.value;
}

inline int tag_argument(Named<int> tag)
{
    if (tag.value < 0) [[unlikely]] {
        reject(MPI_ERR_TAG, "{} is {}, but a tag is from 0 to {}", tag.name, tag.value, largest_tag);
    }
    return tag.value;
}

inline int tag_or_any_argument(Named<int> tag)
{
    return tag.value == MPI_ANY_TAG ? tag.value : tag_argument(tag);
}

// Arrays, whose length the body often has to work out. An empty one may be null.

[[noreturn, gnu::cold]] void reject_array(const char* name, Count length);

template <class T>
class Array {
public:
    explicit Array(Named<T*> array) : array_(array) {}

    const char* name() const { return array_.name; }
    T* address() const { return array_.value; }

    std::span<T> first(Count length) const
    {
        if (length < 0 || (length > 0 && array_.value == nullptr)) [[unlikely]] {
            reject_array(array_.name, length);
        }
        return {array_.value, static_cast<std::size_t>(length)};
    }

    template <class Integer>
    std::span<T> first(Named<Integer> length) const
    {
        return first(count_argument(length));
    }

private:
    Named<T*> array_;
};

// Integers whose width depends on the form of the call.
class WideArray {
public:
    template <class Integer>
    explicit WideArray(Named<Integer*> array)
        : name_(array.name), address_(array.value), is_narrow_(sizeof(Integer) == sizeof(int))
    {
    }

    const char* name() const { return name_; }

    std::vector<Count> first(Count length) const;
    std::vector<Count> counts(Count length) const; // refuses negative elements too

    template <class Integer>
    std::vector<Count> first(Named<Integer> length) const
    {
        return first(count_argument(length));
    }

    template <class Integer>
    std::vector<Count> counts(Named<Integer> length) const
    {
        return counts(count_argument(length));
    }

private:
    const char* name_;
    const void* address_;
    bool is_narrow_;
};

template <class T>
class ObjectArray {
public:
    template <class Handle>
    explicit ObjectArray(Named<Handle*> array) : handles_({array.name, array.value})
    {
    }

    const char* name() const { return handles_.name(); }

    // One element, unchecked, for arrays in which not all are significant.
    Deferred<T> operator[](Count index) const
    {
        return Deferred<T>(named(name(), handles_.first(index + 1).back()));
    }

    template <class Length>
    std::vector<T*> first(Length length) const
    {
        std::vector<T*> objects;
        for (const typename T::Handle handle : handles_.first(length)) {
            T* found = find<T>(handle);
            if (found == nullptr) {
                const std::string element = fmt::format("{}[{}]", name(), objects.size());
                found = &object<T>(named(element.c_str(), handle));
            }
            objects.push_back(found);
        }
        return objects;
    }

private:
    Array<const typename T::Handle> handles_;
};

// Statuses.

inline MPI_Status* status_argument(Named<MPI_Status*> status)
{
    return status.value == MPI_STATUS_IGNORE ? nullptr : non_null(status);
}

inline MPI_Status* statuses_argument(Named<MPI_Status*> statuses, Named<int> length)
{
    return statuses.value == MPI_STATUSES_IGNORE ? nullptr : Array<MPI_Status>(statuses).first(length).data();
}

template <class Status>
Status& real_status(Named<Status*> status)
{
    if (status.value == MPI_STATUS_IGNORE) {
        reject(MPI_ERR_ARG, "{} is MPI_STATUS_IGNORE, but this call needs a real one", status.name);
    }
    return output(status);
}

// Text.

// Writes as much as fits in `capacity` bytes with its terminator, and gives the length written.
int copy_text(std::string_view text, char* to, int capacity);

// What an object keeps of a name: as much as fits, without trailing spaces.
std::string_view object_name(std::string_view given);

// What `info`, which may be null, asks of allocated memory. At least a cache line.
Bytes requested_alignment(const Info* info);

} // namespace moor::mpi
