#include "mpi/generated/attribute.hpp"

#include "mpi/object/window.hpp"

namespace moor::mpi {
namespace {

// The standard promises these only on MPI_COMM_WORLD, but libraries ask whatever communicator they are given.
std::optional<void*> predefined_attribute(int keyval)
{
    static int tag_bound = largest_tag;
    static int host = MPI_PROC_NULL;
    static int io = MPI_ANY_SOURCE;
    static int clocks_agree = 0;
    static int universe_size = current_runtime().identity().universe;
    static int application = current_runtime().identity().application;

    switch (keyval) {
    case MPI_TAG_UB:
        return &tag_bound;
    case MPI_HOST:
        return &host;
    case MPI_IO:
        return &io;
    case MPI_WTIME_IS_GLOBAL:
        return &clocks_agree;
    case MPI_UNIVERSE_SIZE:
        return &universe_size;
    case MPI_APPNUM:
        return &application;
    case MPI_LASTUSEDCODE:
        return &last_used_code();
    default:
        return std::nullopt;
    }
}

void give_attribute(std::optional<void*> value, void* destination, int& found)
{
    found = value ? 1 : 0;
    if (value) {
        std::memcpy(destination, &*value, sizeof(void*));
    }
}

} // namespace

void call::comm_create_keyval(MPI_Comm_copy_attr_function* copy, MPI_Comm_delete_attr_function* destroy,
                              int& keyval, void* extra_state)
{
    keyval = Keyval::create<Communicator>(copy, destroy, extra_state);
}

void call::comm_free_keyval(int& keyval)
{
    Keyval::find<Communicator>(keyval).free();
    keyval = MPI_KEYVAL_INVALID;
}

void call::comm_set_attr(Communicator& comm, int keyval, void* value)
{
    set_attribute(comm, &Keyval::find<Communicator>(keyval), value);
}

void call::comm_get_attr(Communicator& comm, int keyval, void* destination, int& found)
{
    const auto predefined = predefined_attribute(keyval);
    give_attribute(predefined ? predefined : comm.attributes.get(Keyval::find<Communicator>(keyval)),
                   destination, found);
}

void call::comm_delete_attr(Communicator& comm, int keyval)
{
    delete_attribute(comm, &Keyval::find<Communicator>(keyval));
}

void call::type_create_keyval(MPI_Type_copy_attr_function* copy, MPI_Type_delete_attr_function* destroy,
                              int& keyval, void* extra_state)
{
    keyval = Keyval::create<Datatype>(copy, destroy, extra_state);
}

void call::type_free_keyval(int& keyval)
{
    Keyval::find<Datatype>(keyval).free();
    keyval = MPI_KEYVAL_INVALID;
}

void call::type_set_attr(Datatype& type, int keyval, void* value)
{
    set_attribute(type, &Keyval::find<Datatype>(keyval), value);
}

void call::type_get_attr(Datatype& type, int keyval, void* destination, int& found)
{
    give_attribute(type.attributes.get(Keyval::find<Datatype>(keyval)), destination, found);
}

void call::type_delete_attr(Datatype& type, int keyval)
{
    delete_attribute(type, &Keyval::find<Datatype>(keyval));
}

void call::win_create_keyval(MPI_Win_copy_attr_function* copy, MPI_Win_delete_attr_function* destroy,
                             int& keyval, void* extra_state)
{
    keyval = Keyval::create<Window>(copy, destroy, extra_state);
}

void call::win_free_keyval(int& keyval)
{
    Keyval::find<Window>(keyval).free();
    keyval = MPI_KEYVAL_INVALID;
}

void call::win_set_attr(Window& win, int keyval, void* value)
{
    set_attribute(win, &Keyval::find<Window>(keyval), value);
}

void call::win_get_attr(Window& win, int keyval, void* destination, int& found)
{
    const auto predefined = win.predefined_attribute(keyval);
    give_attribute(predefined ? predefined : win.attributes.get(Keyval::find<Window>(keyval)), destination,
                   found);
}

void call::win_delete_attr(Window& win, int keyval)
{
    delete_attribute(win, &Keyval::find<Window>(keyval));
}

} // namespace moor::mpi
