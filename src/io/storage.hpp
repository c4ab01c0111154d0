// One open file of the operating system. Any thread may use it, without the library's lock.
#pragma once

#include "os/descriptor.hpp"
#include "util/ids.hpp"

#include <atomic>
#include <mutex>
#include <string>

namespace moor::io {

enum class Direction : bool { read, write };

// Every failure is a Fault that names the path.
class Storage {
public:
    explicit Storage(std::string path) : path_(std::move(path)) {}

    // With the flags of open(2).
    void open(int flags, mode_t permissions);

    // Both report what the system had put off reporting. `flush` costs nothing if nothing has changed.
    void flush();
    void close();

    const std::string& path() const { return path_; }
    Bytes size() const;
    Bytes block_size() const;

    // An NFS client writes whole pages back, other clients' bytes among them, and reads from a stale cache,
    // unless it holds a lock on the range.
    bool needs_locks() const { return needs_locks_; }

    void resize(Bytes size);
    void reserve(Bytes size);

    // Gives less than `size` only at the end of the file.
    Bytes read(Bytes position, std::byte* to, Bytes size) const;
    void write(Bytes position, const std::byte* from, Bytes size);

    // Keeps other processes from writing in a range, or from reading there too. Its holder must not wait
    // for anything but the file.
    class Lock {
    public:
        Lock(Storage& storage, Direction direction, Bytes start, Bytes end);
        Lock(const Lock&) = delete;
        Lock& operator=(const Lock&) = delete;
        ~Lock();

    private:
        int set(short type) const;

        // A lock belongs to the descriptor, so one thread's unlocking would undo another's.
        std::lock_guard<std::mutex> turn_;
        const Storage& storage_;
        Bytes start_;
        Bytes end_;
    };

private:
    void check(long result, const char* action) const;

    std::string path_;
    os::Descriptor descriptor_;
    bool needs_locks_ = false;
    std::atomic<bool> has_changed_ = false;
    std::mutex locking_;
};

// For a path that was given before the program changed its working folder.
std::string absolute_path(const std::string& path);

void delete_file(const std::string& path);

} // namespace moor::io
