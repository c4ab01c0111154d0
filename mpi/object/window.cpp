#include "mpi/object/window.hpp"

#include "mpi/object/library.hpp"

namespace moor::mpi {
namespace {

// The assertions that a program may give as hints, with their defaults. They are stored and reported, but not
// used.
constexpr std::pair<const char*, const char*> window_assertions[] = {
    {"accumulate_ordering", "rar,raw,war,waw"},
    {"accumulate_ops", "same_op_no_op"},
    {"mpi_accumulate_granularity", "0"},
    {"same_size", "false"},
    {"same_disp_unit", "false"},
    {"no_locks", "false"},
};

int flavour_code(rma::Flavour flavour)
{
    switch (flavour) {
    case rma::Flavour::created:
        return MPI_WIN_FLAVOR_CREATE;
    case rma::Flavour::allocated:
        return MPI_WIN_FLAVOR_ALLOCATE;
    case rma::Flavour::dynamic:
        return MPI_WIN_FLAVOR_DYNAMIC;
    default:
        return MPI_WIN_FLAVOR_SHARED;
    }
}

} // namespace

Window::Window(comm::Comm members, const rma::WindowArgs& args, Session* origin)
    : ErrorTarget(*find<Errhandler>(MPI_ERRORS_ARE_FATAL)),
      core(std::move(members), args),
      session(origin),
      size_(args.size),
      unit_(std::in_range<int>(args.disp_unit) ? static_cast<int>(args.disp_unit) : MPI_UNDEFINED),
      flavour_(flavour_code(args.flavour))
{
    for (const auto& [key, value] : window_assertions) {
        hints->set(key, value);
    }
    hints->set("alloc_shared_noncontig", args.allows_gaps ? "true" : "false");
    hints->set("mpi_memory_alloc_kinds", memory_kinds);
}

std::optional<void*> Window::predefined_attribute(int keyval)
{
    switch (keyval) {
    case MPI_WIN_BASE:
        return core.segment(core.comm().rank()).base;
    case MPI_WIN_SIZE:
        return &size_;
    case MPI_WIN_DISP_UNIT:
        return &unit_;
    case MPI_WIN_CREATE_FLAVOR:
        return &flavour_;
    case MPI_WIN_MODEL:
        return &model_;
    default:
        return std::nullopt;
    }
}

void Window::set_hints(const Info* info)
{
    for (const auto& assertion : window_assertions) {
        if (const auto value = value_in(info, assertion.first)) {
            hints->set(assertion.first, *value);
        }
    }
}

} // namespace moor::mpi
