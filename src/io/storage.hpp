// A wrapper around one file descriptor. Any thread may use it without the library's lock.
#pragma once

#include "os/descriptor.hpp"
#include "util/ids.hpp"

#include <atomic>
#include <mutex>
#include <string>

namespace moor::io {

enum class Direction : bool { read, write };

// Every failure throws a Fault that names the path.
class Storage {
public:
    explicit Storage(std::string path) : path_(std::move(path)) {}

    // `flags` are those of open(2).
    void open(int flags, mode_t permissions);

    // Both report write errors that the kernel has delayed. `flush` does nothing if the file has not changed.
    void flush();
    void close();

    const std::string& path() const { return path_; }
    Bytes size() const;
    Bytes block_size() const;

    // True on NFS. Unless it holds a lock on the range, an NFS client writes back whole pages, including
    // other clients' bytes, and reads from a stale cache.
    bool needs_locks() const { return needs_locks_; }

    void resize(Bytes new_size);
    void preallocate(Bytes new_size);

    // Returns less than `size` only at the end of the file.
    Bytes read(Bytes position, std::byte* to, Bytes size) const;
    void write(Bytes position, const std::byte* from, Bytes size);

    // A byte-range lock: shared for a read, and exclusive for a write. Its holder must not wait for anything
    // but the file.
    class Lock {
    public:
        Lock(Storage& storage, Direction direction, Bytes start, Bytes end);
        Lock(const Lock&) = delete;
        Lock& operator=(const Lock&) = delete;
        ~Lock();

    private:
        int set(short type) const;

        // An OFD lock belongs to the descriptor, so one thread's unlock would release another thread's lock.
        std::lock_guard<std::mutex> guard_;
        const Storage& storage_;
        Direction direction_;
        Bytes start_;
        Bytes end_;
    };

private:
    void check(long result, const char* action) const;

    std::string path_;
    os::Descriptor descriptor_;
    bool needs_locks_ = false;
    std::atomic<bool> has_changed_ = false;
    std::mutex lock_mutex_;
};

// Resolves a path now, because the program may change its working folder later.
std::string absolute_path(const std::string& path);

void delete_file(const std::string& path);

} // namespace moor::io
