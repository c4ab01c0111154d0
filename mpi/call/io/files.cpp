// Opening, closing, sizing and describing files.
#include "mpi/call/coll/collective.hpp"
#include "mpi/generated/file.hpp"
#include "mpi/object/file.hpp"
#include "util/parse_values.hpp"

#include <fcntl.h>

#include <charconv>

namespace moor::mpi {
namespace {

// Programs that were written for MPICH may name the kind of file system first.
std::string path_in(std::string_view filename)
{
    for (const std::string_view prefix : {"ufs:", "nfs:", "lustre:", "gpfs:", "panfs:", "xfs:"}) {
        if (lowercase(filename.substr(0, prefix.size())) == prefix) {
            return std::string(filename.substr(prefix.size()));
        }
    }
    return std::string(filename);
}

int flags_for(int amode)
{
    constexpr int uses = MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR;
    const auto has = [amode](int mode) { return (amode & mode) != 0; };
    if (!std::has_single_bit(static_cast<unsigned>(amode & uses))) {
        reject(MPI_ERR_AMODE,
               "amode is {}, but must be MPI_MODE_ flags with one of _RDONLY, _WRONLY and _RDWR", amode);
    }
    if (has(MPI_MODE_RDONLY) && has(MPI_MODE_CREATE | MPI_MODE_EXCL)) {
        reject(MPI_ERR_AMODE, "amode has MPI_MODE_RDONLY, which rules out MPI_MODE_CREATE and MPI_MODE_EXCL");
    }
    if (has(MPI_MODE_RDWR) && has(MPI_MODE_SEQUENTIAL)) {
        reject(MPI_ERR_AMODE, "amode has MPI_MODE_RDWR, which rules out MPI_MODE_SEQUENTIAL");
    }
    const int use = has(MPI_MODE_RDONLY) ? O_RDONLY : has(MPI_MODE_WRONLY) ? O_WRONLY : O_RDWR;
    return has(MPI_MODE_CREATE) ? use | O_CREAT | (has(MPI_MODE_EXCL) ? O_EXCL : 0) : use;
}

io::OpenArgs opening_for(std::string_view filename, int amode, const Info* info)
{
    io::OpenArgs opening;
    opening.path = path_in(filename);
    opening.flags = flags_for(amode);
    opening.starts_at_end = (amode & MPI_MODE_APPEND) != 0;
    opening.is_deleted_on_close = (amode & MPI_MODE_DELETE_ON_CLOSE) != 0;
    opening.hints = read_hints(info, {});
    const std::string_view octal = trim(value_in(info, "file_perm").value_or(""));
    unsigned permissions = 0;
    const auto [end, error] = std::from_chars(octal.data(), octal.data() + octal.size(), permissions, 8);
    if (error == std::errc() && end == octal.data() + octal.size() && permissions <= 07777) {
        opening.permissions = permissions;
    }
    return opening;
}

void check_resizing(File& fh, MPI_Offset size)
{
    io::run_collectively(fh.core.comm(), [&] {
        fh.require_permission(io::Direction::write);
        fh.require_random_access();
        if (size < 0) {
            reject(MPI_ERR_ARG, "size is {}, which is negative", size);
        }
    });
}

} // namespace

void call::file_open(Communicator& comm, std::string_view filename, int amode, Info* info, Ref<File>& fh)
{
    comm.require_intra();
    comm::Comm core = comm.core.duplicate(agree_on_context(comm.core));
    io::require_same(core, "amode", amode);
    fh = make_ref<File>(std::move(core), opening_for(filename, amode, info), amode, info, comm.session.get());
}

// The handle is freed even if closing reports that buffered data could not be written.
void call::file_close(MPI_File& fh)
{
    const Ref<File> file = &object<File>(named("fh", fh));
    fh = withdraw(*file);
    try {
        file->core.close();
    } catch (const Error& error) {
        throw TargetedFailure(Failure(class_of(error), error.what()), file.get());
    }
}

void call::file_delete(std::string_view filename, Info*)
{
    io::delete_file(path_in(filename));
}

void call::file_set_size(File& fh, MPI_Offset size)
{
    check_resizing(fh, size);
    fh.core.resize(size);
}

void call::file_preallocate(File& fh, MPI_Offset size)
{
    check_resizing(fh, size);
    fh.core.preallocate(size);
}

void call::file_get_size(File& fh, MPI_Offset& size)
{
    size = fh.core.storage().size();
}

void call::file_get_group(File& fh, Ref<Group>& group)
{
    group = make_ref<Group>(fh.core.comm().local_group(), fh.session.get());
}

void call::file_get_amode(File& fh, int& amode)
{
    amode = fh.amode;
}

void call::file_set_info(File& fh, Info* info)
{
    fh.set_hints(info);
}

void call::file_get_info(File& fh, Ref<Info>& info_used)
{
    info_used = fh.hints();
    if (const std::string& path = fh.core.storage().path(); path.size() < MPI_MAX_INFO_VAL) {
        info_used->set("filename", path);
    }
}

void call::file_set_atomicity(File& fh, bool flag)
{
    fh.core.set_atomic(flag);
}

void call::file_get_atomicity(File& fh, int& flag)
{
    flag = fh.core.is_atomic() ? 1 : 0;
}

void call::file_sync(File& fh)
{
    fh.core.sync();
}

} // namespace moor::mpi
