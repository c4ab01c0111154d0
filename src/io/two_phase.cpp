#include "io/two_phase.hpp"

#include "io/coverage.hpp"

namespace moor::io {
namespace {

constexpr Bytes no_position = INT64_MAX;

// The end of `count` chunks, of which the first contains `position`.
Bytes end_of_chunks(Bytes position, Bytes chunk, Count count)
{
    const Bytes start = position - position % chunk;
    return start + std::min(chunk * count, no_position - start);
}

template <class T>
datatype::Buffer bytes_in(const std::vector<T>& values)
{
    return datatype::plain_bytes(values.data(), values.size() * sizeof(T));
}

} // namespace

// The file position of the byte `size` bytes after the finished part of the batch.
Bytes TwoPhase::position_after(Bytes size) const
{
    return size < batch_.data.size - done_ ? access_.view().position_of(batch_.first + done_ + size)
                                           : no_position;
}

// A round starts at the lowest position that any rank has left, so holes in the file cost nothing. It ends
// early if some rank would otherwise have to pack more than one buffer.
coll::Task TwoPhase::run()
{
    while (true) {
        std::int64_t minima[] = {
            error_ ? -1 : position_after(0),
            batch_.data.is_plain() ? no_position : position_after(file_.hints().buffer_size),
        };
        const coll::Task reducing = allreduce_min(exchange_, minima);
        co_await reducing;
        if (minima[0] < 0 || minima[0] == no_position || exchange_.has_failed()) {
            co_return;
        }

        split_requests(
            std::min(minima[1], end_of_chunks(minima[0], chunk_, std::ssize(file_.aggregators()))));
        const coll::Task requesting = exchange_requests();
        co_await requesting;
        const coll::Task transferring = exchange_data();
        co_await transferring;
        done_ += round_size_;
    }
}

// Sets only the size of each request's data. exchange_data sets the addresses.
void TwoPhase::split_requests(Bytes end)
{
    const View& view = access_.view();
    const std::vector<Rank>& aggregators = file_.aggregators();
    own_.clear();
    round_size_ = 0;
    for (Bytes position = position_after(0); position < end; position = position_after(round_size_)) {
        const Bytes first = batch_.first + done_ + round_size_;
        const Bytes last = view.offset_at(std::min(end, end_of_chunks(position, chunk_, 1)), first,
                                          first + std::min(chunk_, batch_.data.size - done_ - round_size_));
        Request& request = own_.emplace_back();
        request.partner = aggregators[position / chunk_ % std::ssize(aggregators)];
        request.data.size = last - first;
        flatten(request.runs, view.layout(), view.displacement(), first, last - first);
        round_size_ += last - first;
    }
}

coll::Task TwoPhase::exchange_requests()
{
    const Rank ranks = exchange_.comm().size();
    std::vector<Count> outgoing(ranks);
    std::vector<Count> incoming(ranks);
    for (const Request& request : own_) {
        outgoing[request.partner] = std::ssize(request.runs);
    }
    const coll::Blocks sent(datatype::plain_bytes(outgoing.data(), sizeof(Count)), sizeof(Count));
    const coll::Blocks received(datatype::plain_bytes(incoming.data(), sizeof(Count)), sizeof(Count));
    const coll::Task counting = coll::alltoall(exchange_, sent, received);
    co_await counting;

    served_.clear();
    for (Rank rank = 0; rank < ranks; rank++) {
        if (incoming[rank] != 0) {
            Request& request = served_.emplace_back();
            request.partner = rank;
            request.runs.resize(incoming[rank]);
            exchange_.receive(rank, bytes_in(request.runs));
        }
    }
    for (const Request& request : own_) {
        exchange_.send(request.partner, bytes_in(request.runs));
    }
    co_await exchange_;
}

datatype::Span TwoPhase::served_range() const
{
    Bytes start = no_position;
    Bytes end = 0;
    for (const Request& request : served_) {
        const datatype::StridedRun& last = request.runs.back();
        start = std::min(start, request.runs.front().offset);
        end = std::max(end, last.run(last.count - 1) + last.size);
    }
    return {start, served_.empty() ? 0 : end - start};
}

coll::Task TwoPhase::exchange_data()
{
    const bool is_packed = !batch_.data.is_plain();
    const coll::Scratch packed(is_packed ? round_size_ : 0);
    std::byte* next = is_packed ? packed.data() : datatype::displace(batch_.data.address, done_);
    for (Request& request : own_) {
        request.data.address = std::exchange(next, next + request.data.size);
    }

    const datatype::Span range = served_range();
    const coll::Scratch buffer(range.size);
    std::vector<Ref<const datatype::Layout>> layouts;
    for (Request& request : served_) {
        layouts.push_back(layout_from_runs(request.runs));
        request.data = layouts.back()->buffer(range.origin_in(buffer.data()), 1);
    }

    for (const Request& request : is_write() ? served_ : own_) {
        exchange_.receive(request.partner, request.data);
    }
    if (!is_write()) {
        read_chunk(range, buffer.data());
    } else if (is_packed) {
        datatype::pack(batch_.data, done_, packed.data(), round_size_);
    }
    for (const Request& request : is_write() ? own_ : served_) {
        exchange_.send(request.partner, request.data);
    }
    co_await exchange_;
    if (is_write()) {
        write_chunk(range, buffer.data());
    } else if (is_packed) {
        datatype::unpack(batch_.data, done_, packed.data(), round_size_);
    }
}

// The read is short only if it fails, or if the file has just been truncated.
void TwoPhase::read_chunk(const datatype::Span& range, std::byte* buffer)
{
    if (range.size == 0) {
        return;
    }
    Bytes got = 0;
    attempt_unlocked_if(exchange_.is_blocking(), error_, [&] {
        std::optional<Storage::Lock> lock;
        if (file_.locks_accesses()) {
            lock.emplace(file_.storage(), Direction::read, range.offset, range.offset + range.size);
        }
        got = file_.storage().read(range.offset, buffer, range.size);
    });
    std::memset(buffer + got, 0, range.size - got);
}

void TwoPhase::write_chunk(const datatype::Span& range, const std::byte* buffer)
{
    if (range.size == 0 || exchange_.has_failed()) {
        return;
    }
    attempt_unlocked_if(exchange_.is_blocking(), error_, [&] {
        Coverage coverage(range.offset, range.offset + range.size);
        for (const Request& request : served_) {
            for (const datatype::StridedRun& strided : request.runs) {
                coverage.add(strided);
            }
        }
        std::optional<Storage::Lock> lock;
        if (file_.locks_accesses()) {
            lock.emplace(file_.storage(), Direction::write, range.offset, range.offset + range.size);
        }
        coverage.for_each_run([&](Bytes position, Bytes size) {
            file_.storage().write(position, buffer + (position - range.offset), size);
        });
    });
}

} // namespace moor::io
