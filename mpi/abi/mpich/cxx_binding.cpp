// What MPICH's libmpicxx imports. It registers a C++ function through the C call, and then names a proxy of
// its own, through which that function must be called.
#include "mpi/call/arguments.hpp"

using namespace moor;
using namespace moor::mpi;

namespace {

using AnyFunction = void();
using CopyProxy = int(AnyFunction* function, int handle, int keyval, void* extra_state, int form, void* value,
                      void* copied, int* flag);
using DeleteProxy = int(AnyFunction* function, int handle, int keyval, int form, void* value,
                        void* extra_state);
using OperatorProxy = void(void* in, void* in_and_out, int length, MPI_Datatype type, MPI_User_function*);
using ErrorProxy = void(int kind, void* handle, int* code, AnyFunction* function);

// The `form` of an attribute that is a pointer, rather than one of Fortran's integers.
constexpr int pointer_form = 0;

struct ProxiedKeyval {
    Keyval::Callbacks own;
    CopyProxy* copy_proxy;
    DeleteProxy* delete_proxy;
};

int copy_by_proxy(int handle, int keyval, void* state, void* value, void* copied, int* flag)
{
    const auto& [own, proxy, unused] = *static_cast<const ProxiedKeyval*>(state);
    return proxy(own.copy, handle, keyval, own.extra_state, pointer_form, value, copied, flag);
}

int delete_by_proxy(int handle, int keyval, void* value, void* state)
{
    const auto& [own, unused, proxy] = *static_cast<const ProxiedKeyval*>(state);
    return proxy(own.destroy, handle, keyval, pointer_form, value, own.extra_state);
}

} // namespace

// If the C call failed, the handle is no object's, and its error has been reported.
#pragma GCC visibility push(default)
extern "C" {

void MPII_Keyval_set_proxy(int number, CopyProxy* copy_proxy, DeleteProxy* delete_proxy)
{
    const engine::Guard guard;
    if (Keyval* keyval = Keyval::find_any(number)) {
        const Keyval::Callbacks own = keyval->callbacks;
        keyval->owned_state = std::make_shared<ProxiedKeyval>(ProxiedKeyval{own, copy_proxy, delete_proxy});
        keyval->callbacks = {own.copy != nullptr ? reinterpret_cast<AnyFunction*>(copy_by_proxy) : nullptr,
                             own.destroy != nullptr ? reinterpret_cast<AnyFunction*>(delete_by_proxy)
                                                    : nullptr,
                             keyval->owned_state.get()};
    }
}

void MPII_Op_set_cxx(MPI_Op handle, OperatorProxy* proxy)
{
    const engine::Guard guard;
    Operator* op = find<Operator>(handle);
    if (const auto* own = op != nullptr ? std::get<0>(op->function).target<MPI_User_function*>() : nullptr) {
        op->function = [proxy, function = *own](void* in, void* in_and_out, int* length, MPI_Datatype* type) {
            proxy(in, in_and_out, *length, *type, function);
        };
    }
}

void MPII_Errhandler_set_cxx(MPI_Errhandler handle, ErrorProxy* proxy)
{
    const engine::Guard guard;
    Errhandler* handler = find<Errhandler>(handle);
    if (const auto* own = handler != nullptr ? handler->function.target<Errhandler::Plain*>() : nullptr) {
        const int kind = handler->suits == Errhandler::Suits::communicator ? 0
                         : handler->suits == Errhandler::Suits::file       ? 1
                                                                           : 2;
        handler->function = [proxy, kind, function = *own](void* object, int* code) {
            proxy(kind, object, code, reinterpret_cast<AnyFunction*>(function));
        };
    }
}

} // extern "C"
#pragma GCC visibility pop
