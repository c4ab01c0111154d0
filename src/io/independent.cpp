#include "io/independent.hpp"

#include "datatype/walk.hpp"

#include <optional>

namespace moor::io {
namespace {

// The number of bytes that are packed or sieved at a time.
constexpr Bytes staging_size = 4 * MiB;

// Reading this many extra bytes costs about as much as one more system call.
constexpr Bytes max_sieved_period = 8 * KiB;

Bytes transfer_run_by_run(Storage& storage, Direction direction, const View& view, Bytes first,
                          std::byte* packed, Bytes size)
{
    Bytes done = 0;
    bool has_ended = false;
    datatype::for_each_run(view.layout(), first, size, [&](const datatype::Span& run) {
        const Bytes position = view.displacement() + run.offset;
        if (direction == Direction::write) {
            storage.write(position, packed + done, run.size);
            done += run.size;
        } else if (!has_ended) {
            const Bytes got = storage.read(position, packed + done, run.size);
            done += got;
            has_ended = got < run.size;
        }
    });
    return done;
}

// Data sieving: reads a whole range, including the gaps, and extracts the view's bytes.
Bytes sieve(const Storage& storage, const View& view, Bytes first, std::byte* packed, Bytes size)
{
    const Bytes last = first + size;
    const Bytes end = view.position_of(last - 1) + 1;
    const auto buffer =
        std::make_unique_for_overwrite<std::byte[]>(std::min(staging_size, end - view.position_of(first)));
    Bytes next = first;
    for (bool has_ended = false; next < last && !has_ended;) {
        const Bytes start = view.position_of(next);
        const Bytes wanted = std::min(staging_size, end - start);
        const Bytes got = storage.read(start, buffer.get(), wanted);
        const Bytes stop = view.offset_at(start + got, next, last);
        const datatype::Buffer tiles = {datatype::displace(buffer.get(), view.displacement() - start), stop,
                                        &view.layout()};
        datatype::pack(tiles, next, packed + (next - first), stop - next);
        next = stop;
        has_ended = got < wanted;
    }
    return next - first;
}

Bytes transfer_packed(Storage& storage, Direction direction, const View& view, Bytes first, std::byte* packed,
                      Bytes size)
{
    if (direction == Direction::read && view.run_period() <= max_sieved_period && size > view.run_length() &&
        view.ascends(first, size)) {
        return sieve(storage, view, first, packed, size);
    }
    return transfer_run_by_run(storage, direction, view, first, packed, size);
}

Bytes transfer_scattered(Storage& storage, Direction direction, const View& view, const Batch& batch)
{
    const auto staging = std::make_unique_for_overwrite<std::byte[]>(std::min(staging_size, batch.data.size));
    Bytes done = 0;
    for (bool has_ended = false; done < batch.data.size && !has_ended;) {
        const Bytes size = std::min(staging_size, batch.data.size - done);
        if (direction == Direction::write) {
            datatype::pack(batch.data, done, staging.get(), size);
        }
        const Bytes moved =
            transfer_packed(storage, direction, view, batch.first + done, staging.get(), size);
        if (direction == Direction::read) {
            datatype::unpack(batch.data, done, staging.get(), moved);
        }
        done += moved;
        has_ended = moved < size;
    }
    return done;
}

} // namespace

Bytes transfer_independently(Storage& storage, Direction direction, const View& view, const Batch& batch,
                             bool is_locked)
{
    const Bytes size = batch.data.size;
    if (size == 0) {
        return 0;
    }
    std::optional<Storage::Lock> lock;
    if (is_locked && view.ascends(batch.first, size)) {
        lock.emplace(storage, direction, view.position_of(batch.first),
                     view.position_of(batch.first + size - 1) + 1);
    } else if (is_locked) {
        lock.emplace(storage, direction, view.displacement(), INT64_MAX);
    }
    return batch.data.is_plain()
               ? transfer_packed(storage, direction, view, batch.first, batch.data.address, size)
               : transfer_scattered(storage, direction, view, batch);
}

} // namespace moor::io
