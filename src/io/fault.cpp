#include "io/fault.hpp"

#include "os/host.hpp"
#include "util/unicode.hpp"

#include <system_error>

namespace moor::io {
namespace {

struct ErrnoEntry {
    int error;
    Fault::Kind kind;
    const char* advice;
};

using enum Fault::Kind;

constexpr ErrnoEntry errno_table[] = {
    {ENOENT, missing,
     "check that the folder exists and that every node sees it; a new file needs MPI_MODE_CREATE"},
    {ENOTDIR, bad_name, nullptr},
    {EISDIR, bad_name, nullptr},
    {ENAMETOOLONG, bad_name, nullptr},
    {ELOOP, bad_name, nullptr},
    {EEXIST, exists, "delete it, or leave out MPI_MODE_EXCL"},
    {EACCES, denied, "check the permissions of the file and of the folders above it"},
    {EPERM, denied, "check the permissions of the file and of the folders above it"},
    {EROFS, read_only, "a folder on a file system that this node may write to"},
    {EBUSY, in_use, nullptr},
    {ETXTBSY, in_use, nullptr},
    {ENOSPC, no_space, "free some space there (see df), or write elsewhere"},
    {EDQUOT, quota, "free some space there (see quota), or write elsewhere"},
    {EFBIG, quota, "check ulimit -f, and how large a file may be on that file system"},
    {EMFILE, general, "close some files, or raise ulimit -n"},
    {ENOLCK, general, "mount the file system with locks: without nolock on NFS, with flock on Lustre"},
    {ENOSYS, general, "mount the file system with locks: without nolock on NFS, with flock on Lustre"},
};

} // namespace

void throw_system_error(int error, std::string_view action, std::string_view path)
{
    ErrnoEntry entry = {error, general, nullptr};
    for (const ErrnoEntry& known : errno_table) {
        entry = known.error == error ? known : entry;
    }
    throw_fault(entry.kind, "cannot {} '{}' on {}: {}{}", action, printable(path), os::own_host_name(),
                std::generic_category().message(error),
                entry.advice != nullptr ? fmt::format("\n  try: {}", entry.advice) : "");
}

} // namespace moor::io
