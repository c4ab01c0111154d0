// Error handlers, the objects that have one, and the choice of the handler for a failed call.
#pragma once

#include "mpi/object/failure.hpp"
#include "mpi/object/object.hpp"

#include <functional>

namespace moor::mpi {

class Errhandler : public Object {
public:
    using Handle = MPI_Errhandler;
    static constexpr Handle null_handle = MPI_ERRHANDLER_NULL;
    static constexpr int error_class = MPI_ERR_ERRHANDLER;
    static constexpr const char* noun = "error handler";
    static void define_predefined();

    // The program's function, behind a signature that suits every type of handle.
    using Plain = void(void* handle, int* code, ...);
    using Function = std::function<void(void* handle, int* code)>;

    enum class Suits { anything, communicator, session, window, file };

    Errhandler(Function own, Suits type) : function(std::move(own)), suits(type) {}

    // The handler that applies before MPI_Init, and that MPI_COMM_WORLD and MPI_COMM_SELF start with.
    static Errhandler& initial();

    // Throws if this was created for another type of object.
    void require(Suits type) const;

    // Called when a communicator or window gets this handler. A job outlives a network failure only if all
    // its ranks have a handler that returns errors.
    void note_use() const;

    Function function; // empty in the predefined ones
    const Suits suits;
};

class ErrorTarget : public Object {
public:
    Ref<Errhandler> errhandler; // never null

    // Passes `code` to the handler, which may change it. `message` is what a fatal one prints.
    void call_errhandler(int& code, std::string_view message);

protected:
    explicit ErrorTarget(Errhandler& first) : errhandler(&first) {}

    // Calls the program's function with this object's handle.
    virtual void call_back(const Errhandler::Function& function, int& code) = 0;

    template <class T>
    static void call_with_handle(T& object, const Errhandler::Function& function, int& code)
    {
        const ScopedHandle scoped(object);
        typename T::Handle handle = scoped.handle();
        function(&handle, &code);
    }
};

// A failure that belongs to an object other than the call's arguments, such as a request's communicator.
class TargetedFailure : public Failure {
public:
    TargetedFailure(const Failure& failure, ErrorTarget* owner) : Failure(failure), target(owner) {}

    Ref<ErrorTarget> target;
};

// For errors that concern no object. Null if there is no MPI_COMM_WORLD.
ErrorTarget* default_error_target();

// Both pass `error` to a handler, and return the code for the call to return. The second is for a call that
// failed to create the object that would own the handler. A null target selects the handler for calls that
// concern no object.
[[gnu::cold]] int raise_error(const char* call, const std::exception& error, ErrorTarget* target = nullptr);
[[gnu::cold]] int raise_error(const char* call, const std::exception& error, Errhandler* handler);

// The object behind a handle argument, for raise_error. Null if the handle is invalid.
template <class T>
[[gnu::cold, gnu::noinline]] T* error_target(typename T::Handle handle)
{
    return find<T>(handle);
}

template <class T>
T* error_target(const typename T::Handle* handle)
{
    return handle != nullptr ? error_target<T>(*handle) : nullptr;
}

} // namespace moor::mpi
