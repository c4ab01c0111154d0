#include "link/shm/conveyor.hpp"

#include <algorithm>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace moor::link::shm {
namespace {

// So that a reader who is busy elsewhere leaves cells for the others.
constexpr std::uint32_t most_for_one_reader = Cell::per_rank / 4;

constexpr int packets_per_trial = 64;
constexpr int most_votes = 3;

// Writes to memory, past the caches. `to` is aligned to a line.
void copy_bypassing(std::byte* to, Packet from)
{
    std::size_t done = 0;
#ifdef __SSE2__
    // NOLINTBEGIN(portability-simd-intrinsics): the language has no such store
    for (; from.size() - done >= cache_line; done += cache_line) {
        const auto* source = reinterpret_cast<const __m128i*>(from.data() + done);
        auto* target = reinterpret_cast<__m128i*>(to + done);
        _mm_stream_si128(target, _mm_loadu_si128(source));
        _mm_stream_si128(target + 1, _mm_loadu_si128(source + 1));
        _mm_stream_si128(target + 2, _mm_loadu_si128(source + 2));
        _mm_stream_si128(target + 3, _mm_loadu_si128(source + 3));
    }
    _mm_sfence(); // a release store does not order these
    // NOLINTEND(portability-simd-intrinsics)
#endif
    std::memcpy(to + done, from.data() + done, from.size() - done);
}

// Copies one half in each way, and tells whether bypassing was clearly quicker.
bool copy_as_trial(std::byte* to, Packet from)
{
    const std::size_t half = from.size() / 2 / cache_line * cache_line;
    const Instant start = Clock::now();
    copy_bypassing(to, from.first(half));
    const Instant middle = Clock::now();
    std::memcpy(to + half, from.data() + half, from.size() - half);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    return (middle - start) * 5 < (Clock::now() - middle) * 4;
}

} // namespace

Conveyor::Conveyor(const Segment& segment, int place)
    : segment_(segment), place_(place), readers_(segment.ranks())
{
}

std::uint32_t Conveyor::cells_with(int reader)
{
    Reader& account = readers_[reader];
    account.returned = segment_.ring(place_, reader).cells_returned.load(std::memory_order_acquire);
    return account.lent - account.returned;
}

bool Conveyor::is_free(const Loan& loan)
{
    if (loan.reader < 0) {
        return true;
    }
    const Reader& account = readers_[loan.reader];
    const std::uint32_t lent_since = account.lent - loan.number;
    return lent_since >= account.lent - account.returned || lent_since >= cells_with(loan.reader);
}

// Between cores that share no cache, going through memory is several times quicker, and between others it is
// slower. A virtual machine hides which they are and changes it at any time, so it is measured.
void Conveyor::fill(Reader& reader, std::byte* to, Packet body)
{
    const bool bypasses = 2 * reader.votes_for_bypass > most_votes;
    if (--reader.until_trial <= 0) {
        const bool was_quicker = copy_as_trial(to, body);
        reader.votes_for_bypass = std::clamp(reader.votes_for_bypass + (was_quicker ? 1 : -1), 0, most_votes);
        reader.until_trial = was_quicker == bypasses ? packets_per_trial : 2;
    } else if (bypasses) {
        copy_bypassing(to, body);
    } else {
        std::memcpy(to, body.data(), body.size());
    }
}

bool Conveyor::send(RingWriter& ring, std::uint16_t kind, Packet head, Packet body)
{
    Reader& reader = readers_[ring.reader()];
    std::byte* const room = ring.draft(sizeof(Label));
    if (room == nullptr || (reader.lent - reader.returned >= most_for_one_reader &&
                            cells_with(ring.reader()) >= most_for_one_reader)) {
        return false;
    }
    for (std::uint32_t tried = 1; !is_free(loans_[next_]); tried++) {
        next_ = (next_ + 1) % Cell::per_rank;
        if (tried == Cell::per_rank) {
            return false;
        }
    }

    Cell* const cells = segment_.cells(place_);
    std::byte* const start = std::end(cells[next_].head) - head.size();
    std::memcpy(start, head.data(), head.size());
    fill(reader, cells[next_].body, body);
    loans_[next_] = {ring.reader(), ++reader.lent};
    next_ = (next_ + 1) % Cell::per_rank;

    const Label label = {static_cast<std::uint32_t>(start - reinterpret_cast<std::byte*>(cells)),
                         static_cast<std::uint32_t>(head.size() + body.size())};
    std::memcpy(room, &label, sizeof label);
    ring.publish(kind | Label::mark, sizeof label);
    return true;
}

} // namespace moor::link::shm
