// Making, describing and freeing windows.
#include "mpi/call/coll/collective.hpp"
#include "mpi/generated/window.hpp"
#include "mpi/object/window.hpp"

namespace moor::mpi {
namespace {

void check_window_size(Count size)
{
    if (size < 0) {
        reject(MPI_ERR_SIZE, "size is {}, which is negative", size);
    }
}

Ref<Window> make_window(rma::WindowArgs args, const Info* info, Communicator& comm)
{
    comm.require_intra();
    check_window_size(args.size);
    if (args.disp_unit <= 0) {
        reject(MPI_ERR_DISP, "disp_unit is {}, which is not positive", args.disp_unit);
    }
    args.alignment = requested_alignment(info);
    args.allows_gaps = is_hinted(info, "alloc_shared_noncontig");
    return make_ref<Window>(comm.core.duplicate(agree_on_context(comm.core)), args, info, comm.session.get());
}

void give_address(const void* address, void* baseptr)
{
    std::memcpy(baseptr, &address, sizeof address);
}

rma::RegionSet& attached_memory(Window& win)
{
    if (win.core.flavour() != rma::Flavour::dynamic) {
        reject(MPI_ERR_RMA_FLAVOR, "win is not from MPI_Win_create_dynamic");
    }
    return win.core.regions();
}

} // namespace

void call::win_create(void* base, Count size, Count disp_unit, Info* info, Communicator& comm,
                      Ref<Window>& win)
{
    if (base == nullptr && size > 0) {
        reject(MPI_ERR_ARG, "base is a null pointer, but size is {}", size);
    }
    win = make_window({rma::Flavour::created, base, size, disp_unit}, info, comm);
}

void call::win_allocate(Count size, Count disp_unit, Info* info, Communicator& comm, void* baseptr,
                        Ref<Window>& win)
{
    win = make_window({rma::Flavour::allocated, nullptr, size, disp_unit}, info, comm);
    give_address(win->core.segment(comm.rank()).base, baseptr);
}

void call::win_allocate_shared(Count size, Count disp_unit, Info* info, Communicator& comm, void* baseptr,
                               Ref<Window>& win)
{
    win = make_window({rma::Flavour::shared, nullptr, size, disp_unit}, info, comm);
    give_address(win->core.segment(comm.rank()).base, baseptr);
}

void call::win_create_dynamic(Info* info, Communicator& comm, Ref<Window>& win)
{
    win = make_window({rma::Flavour::dynamic}, info, comm);
}

void call::win_free(Window& win)
{
    win.core.require_no_epoch();
    delete_attributes(win);
    win.close();
}

void call::win_attach(Window& win, void* base, Count size)
{
    check_window_size(size);
    attached_memory(win).attach(reinterpret_cast<Bytes>(base), size);
}

void call::win_detach(Window& win, const void* base)
{
    attached_memory(win).detach(reinterpret_cast<Bytes>(base));
}

// MPI_PROC_NULL stands for the first part that is not empty. One that this rank does not map has size 0.
void call::win_shared_query(Window& win, int rank, Count& size, Count& disp_unit, void* baseptr)
{
    if (!win.is_target("rank", rank)) {
        rank = 0;
        while (rank + 1 < win.core.comm().size() && win.core.segment(rank).size == 0) {
            rank++;
        }
    }
    const rma::Segment& part = win.core.segment(rank);
    size = part.locks != nullptr ? part.size : 0;
    disp_unit = part.disp_unit;
    give_address(size != 0 ? part.base : nullptr, baseptr);
}

void call::win_get_group(Window& win, Ref<Group>& group)
{
    group = make_ref<Group>(win.core.comm().local_group(), win.session.get());
}

void call::win_set_info(Window& win, Info* info)
{
    win.set_hints(info);
}

void call::win_get_info(Window& win, Ref<Info>& info_used)
{
    info_used = win.hints->copy();
}

void call::win_set_name(Window& win, std::string_view win_name)
{
    win.name = object_name(win_name);
}

void call::win_get_name(Deferred<Window> win, char* win_name, int& resultlen)
{
    resultlen = copy_text(win.is_null() ? "MPI_WIN_NULL" : win.get().name, win_name, MPI_MAX_OBJECT_NAME);
}

} // namespace moor::mpi
