#include "io/two_phase.hpp"

#include "io/coverage.hpp"

namespace moor::io {
namespace {

constexpr Bytes nowhere = INT64_MAX;

// The end of `count` chunks, of which the first holds `position`.
Bytes end_of_chunks(Bytes position, Bytes chunk, Count count)
{
    const Bytes start = position - position % chunk;
    return start + std::min(chunk * count, nowhere - start);
}

template <class T>
datatype::Buffer bytes_in(const std::vector<T>& values)
{
    return datatype::plain_bytes(values.data(), values.size() * sizeof(T));
}

} // namespace

// Where the batch's byte lies that comes `size` after those that are done.
Bytes TwoPhase::position_after(Bytes size) const
{
    return size < batch_.data.size - done_ ? access_.view().position_of(batch_.first + done_ + size)
                                           : nowhere;
}

// A round starts at the first byte that anyone has left, so holes in the file cost nothing. It stops short
// where some rank would have to pack more than one buffer.
coll::Task TwoPhase::run()
{
    while (true) {
        std::int64_t least[] = {
            trouble_ ? -1 : position_after(0),
            batch_.data.is_contiguous() ? nowhere : position_after(file_.hints().buffer_size),
        };
        const coll::Task voting = find_least(exchange_, least);
        co_await voting;
        if (least[0] < 0 || least[0] == nowhere || exchange_.has_failed()) {
            co_return;
        }

        cut_parcels(std::min(least[1], end_of_chunks(least[0], chunk_, std::ssize(file_.aggregators()))));
        const coll::Task announcing = announce_parcels();
        co_await announcing;
        const coll::Task moving = move_parcels();
        co_await moving;
        done_ += round_size_;
    }
}

// So far a parcel's data has only its size.
void TwoPhase::cut_parcels(Bytes end)
{
    const View& view = access_.view();
    const std::vector<Rank>& aggregators = file_.aggregators();
    own_.clear();
    round_size_ = 0;
    for (Bytes position = position_after(0); position < end; position = position_after(round_size_)) {
        const Bytes first = batch_.first + done_ + round_size_;
        const Bytes last = view.offset_at(std::min(end, end_of_chunks(position, chunk_, 1)), first,
                                          first + std::min(chunk_, batch_.data.size - done_ - round_size_));
        Parcel& parcel = own_.emplace_back();
        parcel.partner = aggregators[position / chunk_ % std::ssize(aggregators)];
        parcel.data.size = last - first;
        cut_stripes(parcel.stripes, view.layout(), view.displacement(), first, last - first);
        round_size_ += last - first;
    }
}

coll::Task TwoPhase::announce_parcels()
{
    const Rank ranks = exchange_.comm().size();
    std::vector<Count> outgoing(ranks);
    std::vector<Count> incoming(ranks);
    for (const Parcel& parcel : own_) {
        outgoing[parcel.partner] = std::ssize(parcel.stripes);
    }
    const coll::Blocks sent(datatype::plain_bytes(outgoing.data(), sizeof(Count)), sizeof(Count));
    const coll::Blocks received(datatype::plain_bytes(incoming.data(), sizeof(Count)), sizeof(Count));
    const coll::Task counting = coll::alltoall(exchange_, sent, received);
    co_await counting;

    held_.clear();
    for (Rank rank = 0; rank < ranks; rank++) {
        if (incoming[rank] != 0) {
            Parcel& parcel = held_.emplace_back();
            parcel.partner = rank;
            parcel.stripes.resize(incoming[rank]);
            exchange_.receive(rank, bytes_in(parcel.stripes));
        }
    }
    for (const Parcel& parcel : own_) {
        exchange_.send(parcel.partner, bytes_in(parcel.stripes));
    }
    co_await exchange_;
}

datatype::Span TwoPhase::held_range() const
{
    Bytes start = nowhere;
    Bytes end = 0;
    for (const Parcel& parcel : held_) {
        const datatype::StridedRun& last = parcel.stripes.back();
        start = std::min(start, parcel.stripes.front().offset);
        end = std::max(end, last.run(last.count - 1) + last.size);
    }
    return {start, held_.empty() ? 0 : end - start};
}

coll::Task TwoPhase::move_parcels()
{
    const bool is_packed = !batch_.data.is_contiguous();
    const coll::Scratch packed(is_packed ? round_size_ : 0);
    std::byte* next = is_packed ? packed.data() : datatype::displace(batch_.data.address, done_);
    for (Parcel& parcel : own_) {
        parcel.data.address = std::exchange(next, next + parcel.data.size);
    }

    const datatype::Span range = held_range();
    const coll::Scratch window(range.size);
    std::vector<Ref<const datatype::Layout>> layouts;
    for (Parcel& parcel : held_) {
        layouts.push_back(join_stripes(parcel.stripes));
        parcel.data = layouts.back()->buffer(range.origin_in(window.data()), 1);
    }

    for (const Parcel& parcel : is_write() ? held_ : own_) {
        exchange_.receive(parcel.partner, parcel.data);
    }
    if (!is_write()) {
        read_window(range, window.data());
    } else if (is_packed) {
        datatype::pack(batch_.data, done_, packed.data(), round_size_);
    }
    for (const Parcel& parcel : is_write() ? own_ : held_) {
        exchange_.send(parcel.partner, parcel.data);
    }
    co_await exchange_;
    if (is_write()) {
        write_window(range, window.data());
    } else if (is_packed) {
        datatype::unpack(batch_.data, done_, packed.data(), round_size_);
    }
}

// It falls short only if it fails, or if the file has just been cut.
void TwoPhase::read_window(const datatype::Span& range, std::byte* window)
{
    if (range.size == 0) {
        return;
    }
    Bytes got = 0;
    unlocked_if(exchange_.is_blocking(), trouble_, [&] {
        std::optional<Storage::Lock> lock;
        if (file_.locks_accesses()) {
            lock.emplace(file_.storage(), Direction::read, range.offset, range.offset + range.size);
        }
        got = file_.storage().read(range.offset, window, range.size);
    });
    std::memset(window + got, 0, range.size - got);
}

void TwoPhase::write_window(const datatype::Span& range, const std::byte* window)
{
    if (range.size == 0 || exchange_.has_failed()) {
        return;
    }
    unlocked_if(exchange_.is_blocking(), trouble_, [&] {
        Coverage coverage(range.offset, range.offset + range.size);
        for (const Parcel& parcel : held_) {
            for (const datatype::StridedRun& stripe : parcel.stripes) {
                coverage.add(stripe);
            }
        }
        std::optional<Storage::Lock> lock;
        if (file_.locks_accesses()) {
            lock.emplace(file_.storage(), Direction::write, range.offset, range.offset + range.size);
        }
        coverage.for_each_run([&](Bytes position, Bytes size) {
            file_.storage().write(position, window + (position - range.offset), size);
        });
    });
}

} // namespace moor::io
