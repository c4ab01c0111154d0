#include "io/storage.hpp"

#include "io/fault.hpp"
#include "os/memory_map.hpp"
#include "util/unicode.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <climits>
#include <optional>

namespace moor::io {
namespace {

void throw_if_bad_buffer(int error, std::span<const std::byte> buffer, os::MemoryMap::Use use,
                         std::string_view path)
{
    if (const auto fault = error == EFAULT ? os::MemoryMap().find_fault(buffer, use) : std::nullopt) {
        throw_fault(Fault::Kind::buffer, "the buffer for '{}' {}", printable(path), *fault);
    }
}

// An NFS client remembers for up to a minute what a name stood for, or that it was missing. It would then
// miss a file that another node has just made, or open the one that used to have the name. It forgets a
// folder's names when it sees that the folder has changed, so make it look at each folder of the path. Any
// error is left for the call that uses the path.
void refresh_folders_of(const std::string& path)
{
    const auto refresh = [](const std::string& folder) {
        struct statx status = {};
        statx(AT_FDCWD, folder.c_str(), AT_STATX_FORCE_SYNC, STATX_MTIME, &status);
    };
    if (!path.starts_with('/')) {
        refresh(".");
    }
    for (std::size_t slash = path.find('/'); slash < PATH_MAX; slash = path.find('/', slash + 1)) {
        refresh(path.substr(0, slash + 1));
    }
}

int allocate(int descriptor, Bytes start, Bytes end)
{
    int error = start < end ? EINTR : 0;
    while (error == EINTR) {
        error = posix_fallocate(descriptor, start, end - start);
    }
    return error;
}

} // namespace

void Storage::check(long result, const char* action) const
{
    if (result < 0) {
        throw_system_error(errno, action, path_);
    }
}

void Storage::open(int flags, mode_t permissions)
{
    refresh_folders_of(path_);
    descriptor_ = os::Descriptor(TEMP_FAILURE_RETRY(::open(path_.c_str(), flags | O_CLOEXEC, permissions)));
    const int number = descriptor_.get();
    check(number, "open");

    struct statfs system = {};
    check(fstatfs(number, &system), "examine");
    needs_locks_ = system.f_type == NFS_SUPER_MAGIC;
}

// Devices such as /dev/null have nothing to flush, and return EINVAL.
void Storage::flush()
{
    if (has_changed_.exchange(false) && TEMP_FAILURE_RETRY(fsync(descriptor_.get())) != 0 &&
        errno != EINVAL) {
        has_changed_ = true;
        throw_system_error(errno, "flush", path_);
    }
}

void Storage::close()
{
    check(::close(descriptor_.release()), "close");
}

// NFS would otherwise answer from its cache, which may not show what other nodes have added.
Bytes Storage::size() const
{
    struct statx status = {};
    check(statx(descriptor_.get(), "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE, &status), "examine");
    return static_cast<Bytes>(status.stx_size);
}

Bytes Storage::block_size() const
{
    struct stat status = {};
    check(fstat(descriptor_.get(), &status), "examine");
    return status.st_blksize;
}

// An NFS client drops a request for the size that it has in its cache, so that must be fetched first.
void Storage::resize(Bytes new_size)
{
    if (needs_locks_) {
        size();
    }
    check(TEMP_FAILURE_RETRY(ftruncate(descriptor_.get(), new_size)), "resize");
    has_changed_ = true;
}

// Where the file system cannot allocate, as with NFS before 4.2, glibc writes a zero into each block, unless
// it reads something else there. That needs the lock like any other access. If the descriptor is not for
// reading, only the part beyond the end of the file can be allocated.
void Storage::preallocate(Bytes new_size)
{
    std::optional<Lock> lock;
    if (needs_locks_ && new_size != 0) {
        lock.emplace(*this, Direction::write, 0, new_size);
    }
    int error = allocate(descriptor_.get(), 0, new_size);
    if (error == EBADF) {
        error = allocate(descriptor_.get(), size(), new_size);
    }
    if (error != 0) {
        throw_system_error(error, fmt::format("reserve {} bytes for", new_size), path_);
    }
    has_changed_ = true;
}

Bytes Storage::read(Bytes position, std::byte* to, Bytes size) const
{
    Bytes done = 0;
    for (ssize_t got = 1; done < size && got != 0; done += got) {
        got = TEMP_FAILURE_RETRY(pread(descriptor_.get(), to + done, size - done, position + done));
        if (got < 0) {
            const int error = errno;
            throw_if_bad_buffer(error, std::span(to, size), os::MemoryMap::Use::write, path_);
            throw_system_error(error, fmt::format("read {} bytes at {} of", size - done, position + done),
                               path_);
        }
    }
    return done;
}

// After a short write, the next write reports the error.
void Storage::write(Bytes position, const std::byte* from, Bytes size)
{
    for (Bytes done = 0; done < size;) {
        const ssize_t put =
            TEMP_FAILURE_RETRY(pwrite(descriptor_.get(), from + done, size - done, position + done));
        if (put <= 0) {
            const int error = put == 0 ? ENOSPC : errno;
            throw_if_bad_buffer(error, std::span(from, size), os::MemoryMap::Use::read, path_);
            throw_system_error(error, fmt::format("write {} bytes at {} of", size - done, position + done),
                               path_);
        }
        has_changed_.store(true, std::memory_order_release);
        done += put;
    }
}

Storage::Lock::Lock(Storage& storage, Direction direction, Bytes start, Bytes end)
    : guard_(storage.lock_mutex_), storage_(storage), direction_(direction), start_(start), end_(end)
{
    storage_.check(set(direction == Direction::write ? F_WRLCK : F_RDLCK), "lock");
}

// An NFS client takes every change up to its own write for its own, and so goes on trusting pages that lack
// other clients' bytes. A later lock does not always drop them: not if the server has delegated the file.
Storage::Lock::~Lock()
{
    set(F_UNLCK);
    if (storage_.needs_locks_ && direction_ == Direction::write) {
        posix_fadvise(storage_.descriptor_.get(), 0, 0, POSIX_FADV_DONTNEED);
    }
}

int Storage::Lock::set(short type) const
{
    struct flock range = {};
    range.l_type = type;
    range.l_whence = SEEK_SET;
    range.l_start = start_;
    range.l_len = end_ - start_;
    return TEMP_FAILURE_RETRY(fcntl(storage_.descriptor_.get(), F_OFD_SETLKW, &range));
}

std::string absolute_path(const std::string& path)
{
    char folder[PATH_MAX];
    if (!path.starts_with('/') && getcwd(folder, sizeof folder) == nullptr) {
        throw_system_error(errno, "find the folder of", path);
    }
    return path.starts_with('/') ? path : fmt::format("{}/{}", static_cast<const char*>(folder), path);
}

void delete_file(const std::string& path)
{
    refresh_folders_of(path);
    if (unlink(path.c_str()) != 0) {
        throw_system_error(errno, "delete", path);
    }
}

} // namespace moor::io
