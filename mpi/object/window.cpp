#include "mpi/object/window.hpp"

#include "engine/progress_thread.hpp"
#include "mpi/object/library.hpp"
#include "mpi/object/memory_kinds.hpp"
#include "util/parse_values.hpp"

namespace moor::mpi {
namespace {

// The assertions that a program may give as hints, with their defaults. All are stored and reported.
constexpr std::pair<const char*, const char*> window_assertions[] = {
    {"accumulate_ordering", "rar,raw,war,waw"},
    {"accumulate_ops", "same_op_no_op"},
    {"mpi_accumulate_granularity", "0"},
    {"same_size", "false"},
    {"same_disp_unit", "false"},
    {"no_locks", "false"},
};

constexpr const char* nic_atomics_key = "moor_nic_atomics";

// Accumulates go by the NIC only on request, because the repair of a path can interrupt them.
rma::WindowArgs with_nic_hints(rma::WindowArgs args, const Info* info)
{
    const std::optional<bool> is_on = parse_flag(value_in(info, nic_atomics_key).value_or(""));
    if (is_on == true) {
        args.nic_use = rma::NicUse::accumulates;
    } else if (is_on == false || is_hinted(info, "no_locks")) {
        args.nic_use = rma::NicUse::none;
    }
    return args;
}

const char* name_of(rma::NicUse use)
{
    return use == rma::NicUse::none ? "none" : use == rma::NicUse::locks ? "locks" : "locks,accumulates";
}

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

bool is_hinted(const Info* info, std::string_view key)
{
    return parse_flag(value_in(info, key).value_or("")).value_or(false);
}

Window::Window(comm::Comm members, const rma::WindowArgs& args, const Info* info, Session* origin)
    : ErrorTarget(*find<Errhandler>(MPI_ERRORS_ARE_FATAL)),
      core(std::move(members), with_nic_hints(args, info)),
      session(origin),
      size_(args.size),
      unit_(std::in_range<int>(args.disp_unit) ? static_cast<int>(args.disp_unit) : MPI_UNDEFINED),
      flavour_(flavour_code(args.flavour))
{
    for (const auto& [key, value] : window_assertions) {
        hints->set(key, value);
    }
    hints->set("alloc_shared_noncontig", args.allows_gaps ? "true" : "false");
    hints->set(memory_kinds_key, memory_kinds_of(origin));
    hints->set("moor_nic_atomics_used", name_of(core.nic_use()));
    set_hints(info);
    if (core.needs_progress()) {
        engine::acquire_progress_thread(core.comm().engine());
    }
}

void Window::close()
{
    core.close();
    if (core.needs_progress()) {
        engine::release_progress_thread();
    }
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
    if (const auto kinds = asserted_memory_kinds(info, session.get())) {
        hints->set(asserted_kinds_key, *kinds);
    }
    core.set_ordered(value_in(hints.get(), "accumulate_ordering") != "none");
}

} // namespace moor::mpi
