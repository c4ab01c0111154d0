// Reading and writing files. The many calls differ in where they start, whether they are collective, and how
// they complete.
#include "mpi/generated/file.hpp"
#include "mpi/object/file.hpp"

namespace moor::mpi {
namespace {

using io::Direction;

// Where an access starts, unless that is at an offset.
enum class From { own_pointer, shared_pointer, ordered };

struct FileCall {
    File& file;
    Direction direction;
    const DeferredData& data;
    std::variant<From, Count> start;

    bool is_from(From from) const { return start == std::variant<From, Count>(from); }
};

io::Access check_access(const FileCall& call)
{
    const Data data = call.data.get();
    call.file.require_permission(call.direction);
    if (!call.is_from(From::shared_pointer) && !call.is_from(From::ordered)) {
        call.file.require_random_access();
    }
    return {call.direction, call.file.core.view(), data.buffer(),
            call.file.representation->conversion(call.direction, data.origin, data.count, *data.type)};
}

// A pointer moves by what was asked for, even if a read then meets the end of the file.
io::Access prepare_access(const FileCall& call, io::DeferredError& deferred)
{
    io::File& core = call.file.core;
    io::Access access(call.direction);
    deferred.attempt([&] { access = check_access(call); });
    const Count length = access.length();
    const Count ordered_offset =
        call.is_from(From::ordered) ? core.shared_pointer().advance_ordered(length) : 0;
    deferred.attempt([&] {
        if (call.is_from(From::own_pointer)) {
            access.set_offset(core.individual_pointer());
            core.individual_pointer() += std::min(length, INT64_MAX - core.individual_pointer());
        } else if (call.is_from(From::shared_pointer)) {
            access.set_offset(core.shared_pointer().advance(length));
        } else {
            access.set_offset(call.is_from(From::ordered) ? ordered_offset : std::get<Count>(call.start));
        }
    });
    return access;
}

// Both return the number of bytes moved, as counted in memory.

Bytes access_independent(const FileCall& call)
{
    io::DeferredError deferred;
    io::Access access = prepare_access(call, deferred);
    deferred.rethrow();
    call.file.core.access_independent(access);
    return access.moved();
}

Bytes access_collective(const FileCall& call, io::DeferredError deferred = {})
{
    io::Access access = prepare_access(call, deferred);
    coll::Exchange exchange(call.file.core.comm(), coll::Exchange::Mode::blocking);
    const coll::Task finished = call.file.core.access_collective(exchange, access, deferred);
    deferred.rethrow();
    return access.moved();
}

void store_moved(MPI_Status* status, Bytes moved)
{
    if (status != nullptr) {
        abi::set_outcome(*status, moved, false);
    }
}

// An access that is nonblocking but not collective is done by the time it has started.
class FinishedAccess final : public Operation {
public:
    explicit FinishedAccess(Bytes moved) : moved_(moved) {}

    void start() override {}
    bool is_done() const override { return true; }
    void report(MPI_Status& status) override { store_moved(&status, moved_); }
    void cancel() override {}

private:
    Bytes moved_;
};

// A nonblocking collective access, whose request keeps the file alive. Even an invalid argument is reported
// only at completion, so that all ranks learn of it.
class PendingAccess final : public Operation {
public:
    explicit PendingAccess(const FileCall& call)
        : core_(call.file.core),
          access_(prepare_access(call, deferred_)),
          exchange_(core_.comm(), coll::Exchange::Mode::nonblocking)
    {
    }

    void start() override { task_ = core_.access_collective(exchange_, access_, deferred_); }
    bool is_done() const override { return task_.is_done(); }

    void report(MPI_Status& status) override
    {
        deferred_.rethrow();
        store_moved(&status, access_.moved());
    }

private:
    io::File& core_;
    io::DeferredError deferred_;
    io::Access access_;
    coll::Exchange exchange_;
    coll::Task task_;
};

MPI_Request start_alone(const FileCall& call)
{
    return start_operation(&call.file, std::make_unique<FinishedAccess>(access_independent(call)));
}

MPI_Request start_together(const FileCall& call)
{
    return start_operation(&call.file, std::make_unique<PendingAccess>(call));
}

void begin_split(std::string_view name, const FileCall& call)
{
    io::DeferredError deferred;
    deferred.attempt([&] {
        if (call.file.split) {
            reject(MPI_ERR_IO, "a split collective is open\n  try: MPI_File_{}_end first",
                   call.file.split->call);
        }
    });
    call.file.split = File::Split{name, access_collective(call, deferred)};
}

// As in other MPIs, any of the _end calls may end any split collective.
void end_split(std::string_view name, File& file, MPI_Status* status)
{
    if (!file.split) {
        reject(MPI_ERR_IO, "MPI_File_{}_begin has not been called", name);
    }
    store_moved(status, file.split->moved);
    file.split.reset();
}

} // namespace

void call::file_read_at(File& fh, MPI_Offset offset, const DeferredData& buf, MPI_Status* status)
{
    store_moved(status, access_independent({fh, Direction::read, buf, Count{offset}}));
}

void call::file_iread_at(File& fh, MPI_Offset offset, const DeferredData& buf, MPI_Request& request)
{
    request = start_alone({fh, Direction::read, buf, Count{offset}});
}

void call::file_read_at_all(File& fh, MPI_Offset offset, const DeferredData& buf, MPI_Status* status)
{
    store_moved(status, access_collective({fh, Direction::read, buf, Count{offset}}));
}

void call::file_iread_at_all(File& fh, MPI_Offset offset, const DeferredData& buf, MPI_Request& request)
{
    request = start_together({fh, Direction::read, buf, Count{offset}});
}

void call::file_read_at_all_begin(File& fh, MPI_Offset offset, const DeferredData& buf)
{
    begin_split("read_at_all", {fh, Direction::read, buf, Count{offset}});
}

void call::file_read_at_all_end(File& fh, Address, MPI_Status* status)
{
    end_split("read_at_all", fh, status);
}

void call::file_read(File& fh, const DeferredData& buf, MPI_Status* status)
{
    store_moved(status, access_independent({fh, Direction::read, buf, From::own_pointer}));
}

void call::file_iread(File& fh, const DeferredData& buf, MPI_Request& request)
{
    request = start_alone({fh, Direction::read, buf, From::own_pointer});
}

void call::file_read_all(File& fh, const DeferredData& buf, MPI_Status* status)
{
    store_moved(status, access_collective({fh, Direction::read, buf, From::own_pointer}));
}

void call::file_iread_all(File& fh, const DeferredData& buf, MPI_Request& request)
{
    request = start_together({fh, Direction::read, buf, From::own_pointer});
}

void call::file_read_all_begin(File& fh, const DeferredData& buf)
{
    begin_split("read_all", {fh, Direction::read, buf, From::own_pointer});
}

void call::file_read_all_end(File& fh, Address, MPI_Status* status)
{
    end_split("read_all", fh, status);
}

void call::file_read_shared(File& fh, const DeferredData& buf, MPI_Status* status)
{
    store_moved(status, access_independent({fh, Direction::read, buf, From::shared_pointer}));
}

void call::file_iread_shared(File& fh, const DeferredData& buf, MPI_Request& request)
{
    request = start_alone({fh, Direction::read, buf, From::shared_pointer});
}

void call::file_read_ordered(File& fh, const DeferredData& buf, MPI_Status* status)
{
    store_moved(status, access_collective({fh, Direction::read, buf, From::ordered}));
}

void call::file_read_ordered_begin(File& fh, const DeferredData& buf)
{
    begin_split("read_ordered", {fh, Direction::read, buf, From::ordered});
}

void call::file_read_ordered_end(File& fh, Address, MPI_Status* status)
{
    end_split("read_ordered", fh, status);
}

void call::file_write_at(File& fh, MPI_Offset offset, const DeferredData& buf, MPI_Status* status)
{
    store_moved(status, access_independent({fh, Direction::write, buf, Count{offset}}));
}

void call::file_iwrite_at(File& fh, MPI_Offset offset, const DeferredData& buf, MPI_Request& request)
{
    request = start_alone({fh, Direction::write, buf, Count{offset}});
}

void call::file_write_at_all(File& fh, MPI_Offset offset, const DeferredData& buf, MPI_Status* status)
{
    store_moved(status, access_collective({fh, Direction::write, buf, Count{offset}}));
}

void call::file_iwrite_at_all(File& fh, MPI_Offset offset, const DeferredData& buf, MPI_Request& request)
{
    request = start_together({fh, Direction::write, buf, Count{offset}});
}

void call::file_write_at_all_begin(File& fh, MPI_Offset offset, const DeferredData& buf)
{
    begin_split("write_at_all", {fh, Direction::write, buf, Count{offset}});
}

void call::file_write_at_all_end(File& fh, Address, MPI_Status* status)
{
    end_split("write_at_all", fh, status);
}

void call::file_write(File& fh, const DeferredData& buf, MPI_Status* status)
{
    store_moved(status, access_independent({fh, Direction::write, buf, From::own_pointer}));
}

void call::file_iwrite(File& fh, const DeferredData& buf, MPI_Request& request)
{
    request = start_alone({fh, Direction::write, buf, From::own_pointer});
}

void call::file_write_all(File& fh, const DeferredData& buf, MPI_Status* status)
{
    store_moved(status, access_collective({fh, Direction::write, buf, From::own_pointer}));
}

void call::file_iwrite_all(File& fh, const DeferredData& buf, MPI_Request& request)
{
    request = start_together({fh, Direction::write, buf, From::own_pointer});
}

void call::file_write_all_begin(File& fh, const DeferredData& buf)
{
    begin_split("write_all", {fh, Direction::write, buf, From::own_pointer});
}

void call::file_write_all_end(File& fh, Address, MPI_Status* status)
{
    end_split("write_all", fh, status);
}

void call::file_write_shared(File& fh, const DeferredData& buf, MPI_Status* status)
{
    store_moved(status, access_independent({fh, Direction::write, buf, From::shared_pointer}));
}

void call::file_iwrite_shared(File& fh, const DeferredData& buf, MPI_Request& request)
{
    request = start_alone({fh, Direction::write, buf, From::shared_pointer});
}

void call::file_write_ordered(File& fh, const DeferredData& buf, MPI_Status* status)
{
    store_moved(status, access_collective({fh, Direction::write, buf, From::ordered}));
}

void call::file_write_ordered_begin(File& fh, const DeferredData& buf)
{
    begin_split("write_ordered", {fh, Direction::write, buf, From::ordered});
}

void call::file_write_ordered_end(File& fh, Address, MPI_Status* status)
{
    end_split("write_ordered", fh, status);
}

} // namespace moor::mpi
