#include "mpi/object/file.hpp"

#include "mpi/object/library.hpp"
#include "mpi/object/memory_kinds.hpp"
#include "util/parse_values.hpp"
#include "util/unicode.hpp"

namespace moor::mpi {
namespace {

class NullFile final : public ErrorTarget {
public:
    NullFile() : ErrorTarget(*find<Errhandler>(MPI_ERRORS_RETURN)) { retain(); }

private:
    void call_back(const Errhandler::Function& function, int& code) override
    {
        MPI_File handle = MPI_FILE_NULL;
        function(&handle, &code);
    }
};

} // namespace

File::File(comm::Comm members, const io::OpenArgs& opening, int mode, const Info* info, Session* origin)
    : ErrorTarget(*error_target_of(nullptr).errhandler),
      core(std::move(members), opening),
      amode(mode),
      session(origin),
      asserted_kinds_(asserted_memory_kinds(info, origin))
{
}

void File::require_permission(io::Direction direction)
{
    if (direction == io::Direction::write && (amode & MPI_MODE_RDONLY) != 0) {
        reject(MPI_ERR_READ_ONLY, "'{}' was opened with MPI_MODE_RDONLY", printable(core.storage().path()));
    }
    if (direction == io::Direction::read && (amode & MPI_MODE_WRONLY) != 0) {
        reject(MPI_ERR_ACCESS, "'{}' was opened with MPI_MODE_WRONLY", printable(core.storage().path()));
    }
}

void File::require_random_access()
{
    if ((amode & MPI_MODE_SEQUENTIAL) != 0) {
        reject(MPI_ERR_UNSUPPORTED_OPERATION,
               "'{}' was opened with MPI_MODE_SEQUENTIAL\n  try: the calls that end in _shared or _ordered",
               printable(core.storage().path()));
    }
}

ErrorTarget& error_target_of(File* file)
{
    static auto* const null_file = new NullFile;
    return file != nullptr ? static_cast<ErrorTarget&>(*file) : *null_file;
}

ErrorTarget* file_error_target(MPI_File handle)
{
    return is_running() ? &error_target_of(find<File>(handle)) : nullptr;
}

ErrorTarget* file_error_target(const MPI_File* handle)
{
    return file_error_target(handle != nullptr ? *handle : MPI_FILE_NULL);
}

io::Hints read_hints(const Info* info, io::Hints hints)
{
    const auto text = [&](const char* key) { return value_in(info, key).value_or(""); };
    const auto take_number = [&](const char* key, std::int64_t& value) {
        if (const std::int64_t given = parse_integer(text(key)).value_or(0); given > 0) {
            value = std::min(given, io::Hints::max_buffer_size);
        }
    };
    take_number("cb_nodes", hints.aggregators);
    take_number("cb_buffer_size", hints.buffer_size);
    take_number("striping_unit", hints.striping_unit);

    using Buffering = io::Hints::Buffering;
    if (const std::optional<bool> flag = parse_flag(text("collective_buffering"))) {
        hints.buffering = *flag ? Buffering::always : Buffering::never;
    }
    return hints;
}

void File::set_hints(const Info* info)
{
    core.set_hints(read_hints(info, core.hints()));
    if (const auto kinds = asserted_memory_kinds(info, session.get())) {
        asserted_kinds_ = *kinds;
    }
}

Ref<Info> File::hints() const
{
    const io::Hints& hints = core.hints();
    Ref<Info> info = make_ref<Info>();
    info->set("cb_nodes", std::to_string(hints.aggregators));
    info->set("cb_buffer_size", std::to_string(hints.buffer_size));
    info->set("striping_unit", std::to_string(hints.striping_unit));
    if (hints.buffering != io::Hints::Buffering::automatic) {
        info->set("collective_buffering", hints.buffering == io::Hints::Buffering::always ? "true" : "false");
    }
    info->set(memory_kinds_key, memory_kinds_of(session.get()));
    if (asserted_kinds_) {
        info->set(asserted_kinds_key, *asserted_kinds_);
    }
    return info;
}

} // namespace moor::mpi
