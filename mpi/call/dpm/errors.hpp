// Gives MPI's error classes to the errors of src/dpm, which knows none.
#pragma once

#include "dpm/errors.hpp"
#include "mpi/call/coll/collective.hpp"

namespace moor::mpi {

// Runs a collective protocol of src/dpm. A failed wire-up that has no class of its own gets `error_class`.
template <class Protocol>
auto run_dpm(int error_class, Protocol protocol)
{
    try {
        return protocol();
    } catch (const dpm::WireupError& error) {
        throw Failure(error.code != dpm::WireupError::no_code ? error.code : error_class, error.what());
    } catch (const dpm::MismatchError& error) {
        reject_mismatch(error.mismatch);
    }
}

// Wraps a callback that a wire-up runs only at the leader, so that the class of a Failure in it reaches every
// member of the group.
template <class Callback>
auto at_leader(Callback callback)
{
    return [callback](const auto&... arguments) {
        try {
            return callback(arguments...);
        } catch (const Failure& failure) {
            throw dpm::WireupError(failure.code, failure.what());
        }
    };
}

} // namespace moor::mpi
