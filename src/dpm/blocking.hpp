// The blocking steps from which this folder's protocols are built. All make progress while they wait.
#pragma once

#include "coll/pending.hpp"
#include "dpm/errors.hpp"
#include "engine/engine.hpp"
#include "rpc/connection.hpp"

#include <string_view>
#include <type_traits>
#include <vector>

namespace moor::dpm {

template <class Algorithm, class... Arguments>
void run_collective(comm::Comm& comm, Algorithm algorithm, const Arguments&... arguments)
{
    if (const std::optional<coll::Mismatch> mismatch = coll::run(comm, algorithm, arguments...)) {
        throw MismatchError(*mismatch);
    }
}

template <class T>
datatype::Buffer buffer_of(const T* values, std::size_t count = 1)
{
    static_assert(std::has_unique_object_representations_v<T>, "padding would be sent uninitialized");
    return datatype::plain_bytes(values, count * sizeof(T));
}

template <class T>
datatype::Buffer buffer_of(const std::vector<T>& values)
{
    return buffer_of(values.data(), values.size());
}

// Only the root needs to know the length.
template <class T>
void broadcast_vector(comm::Comm& comm, std::vector<T>& values, Rank root)
{
    std::uint64_t length = values.size();
    run_collective(comm, coll::broadcast, buffer_of(&length), root);
    values.resize(length);
    run_collective(comm, coll::broadcast, buffer_of(values), root);
}

// Returns the next message, once all that was sent has left. Throws an Error that names `other_end` if the
// connection closes first.
rpc::Frame await_frame(engine::Engine& engine, rpc::Connection& connection, std::string_view other_end);

} // namespace moor::dpm
