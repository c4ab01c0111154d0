#include "mpi/object/errhandler.hpp"

#include "engine/lock.hpp"
#include "mpi/object/communicator.hpp"
#include "mpi/object/error_codes.hpp"
#include "mpi/object/events.hpp"
#include "mpi/object/library.hpp"
#include "util/parse_values.hpp"
#include "util/settings.hpp"

namespace moor::mpi {
namespace {

bool is_handle(const Errhandler& handler, MPI_Errhandler handle)
{
    return handler.key() == abi::key_of(handle);
}

// Runs before any handler of the program: after a network failure, no transfer may touch its buffers again.
void announce_error(int code)
{
    if (is_running() && current_engine().has_network_failed()) {
        current_engine().close_links();
    }
    tool::raise_event(tool::Event::error, {code, class_of(code).value_or(MPI_ERR_UNKNOWN)});
}

// MPI_ERRORS_ABORT may end more processes than its object has, and here it ends the job too.
void apply_predefined(const Errhandler& handler, int code, std::string_view message)
{
    if (is_handle(handler, MPI_ERRORS_RETURN)) {
        return;
    }
    const int error_class = class_of(code).value_or(MPI_ERR_UNKNOWN);
    const int status = error_class > 0 && error_class < MPI_ERR_LASTCODE ? error_class : MPI_ERR_UNKNOWN;
    runtime::Runtime::abort(
        status, fmt::format("{} failed with {} in {}", this_process(), class_name(code), message));
}

} // namespace

// Since MPI 4.0 such errors belong to MPI_COMM_SELF. Older programs set a handler on MPI_COMM_WORLD only.
ErrorTarget* default_error_target()
{
    Communicator* self = find<Communicator>(MPI_COMM_SELF);
    const bool is_untouched = self == nullptr || self->errhandler.get() == &Errhandler::initial();
    return is_untouched ? find<Communicator>(MPI_COMM_WORLD) : self;
}

void Errhandler::define_predefined()
{
    for (const MPI_Errhandler handle : {MPI_ERRORS_ARE_FATAL, MPI_ERRORS_RETURN, MPI_ERRORS_ABORT}) {
        predefine(handle, make_ref<Errhandler>(nullptr, Suits::anything));
    }
}

Errhandler& Errhandler::initial()
{
    static const MPI_Errhandler handle = [] {
        const std::string name = lowercase(settings::text(settings::initial_errhandler));
        if (name == "mpi_errors_return") {
            return MPI_ERRORS_RETURN;
        }
        if (name == "mpi_errors_abort") {
            return MPI_ERRORS_ABORT;
        }
        if (name != "mpi_errors_are_fatal") {
            runtime::Runtime::abort(1,
                                    fmt::format("{}={} names no error handler\n  try: mpi_errors_are_fatal, "
                                                "mpi_errors_abort or mpi_errors_return",
                                                settings::initial_errhandler.name, name));
        }
        return MPI_ERRORS_ARE_FATAL;
    }();
    return *find<Errhandler>(handle);
}

void Errhandler::require(Suits type) const
{
    if (suits != Suits::anything && suits != type) {
        reject(MPI_ERR_ERRHANDLER, "errhandler is {:#x}, which was created for another type of object",
               key());
    }
}

void Errhandler::note_use() const
{
    if (function != nullptr || is_handle(*this, MPI_ERRORS_RETURN)) {
        current_runtime().wait_reporter().note_errors_return();
    }
}

void ErrorTarget::call_errhandler(int& code, std::string_view message)
{
    if (errhandler->function != nullptr) {
        const Ref<Errhandler> running = errhandler; // the function, or another thread, may set another
        call_back([&](void* handle, int* given) { engine::call_unlocked(running->function, handle, given); },
                  code);
    } else {
        apply_predefined(*errhandler, code, message);
    }
}

int raise_error(const char* call, const std::exception& error, ErrorTarget* target)
{
    if (const auto* targeted = dynamic_cast<const TargetedFailure*>(&error)) {
        target = targeted->target.get();
    }
    if (target == nullptr) {
        target = default_error_target();
    }
    const Ref<ErrorTarget> held(target); // across the tools' callbacks
    const std::string message = fmt::format("{}: {}", call, error.what());
    int code = record_error(class_of(error), message);
    announce_error(code);
    if (target != nullptr) {
        target->call_errhandler(code, message);
    } else {
        apply_predefined(Errhandler::initial(), code, message);
    }
    return code;
}

int raise_error(const char* call, const std::exception& error, Errhandler* handler)
{
    if (handler == nullptr) {
        return raise_error(call, error);
    }
    const Ref<Errhandler> held(handler);
    const std::string message = fmt::format("{}: {}", call, error.what());
    int code = record_error(class_of(error), message);
    announce_error(code);
    MPI_Comm no_communicator = MPI_COMM_NULL;
    MPI_Session no_session = MPI_SESSION_NULL;
    MPI_Win no_window = MPI_WIN_NULL;
    MPI_File no_file = MPI_FILE_NULL;
    switch (handler->suits) {
    case Errhandler::Suits::anything:
        apply_predefined(*handler, code, message);
        break;
    case Errhandler::Suits::communicator:
        engine::call_unlocked(handler->function, &no_communicator, &code);
        break;
    case Errhandler::Suits::session:
        engine::call_unlocked(handler->function, &no_session, &code);
        break;
    case Errhandler::Suits::window:
        engine::call_unlocked(handler->function, &no_window, &code);
        break;
    case Errhandler::Suits::file:
        engine::call_unlocked(handler->function, &no_file, &code);
        break;
    }
    return code;
}

} // namespace moor::mpi
