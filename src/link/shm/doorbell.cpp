#include "link/shm/doorbell.hpp"

#include "os/unix_socket.hpp"
#include "util/ids.hpp"

#include <fmt/core.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <random>

namespace moor::link::shm {
namespace {

timespec to_timespec(Duration duration)
{
    const auto nanoseconds = std::chrono::nanoseconds(duration).count();
    return {nanoseconds / std::nano::den, nanoseconds % std::nano::den};
}

std::string doorbell_socket_name(std::uint64_t id)
{
    return fmt::format("moor-doorbell-{:016x}", id);
}

} // namespace

bool DoorbellSocket::try_open()
{
    if (!socket_) {
        std::random_device source;
        id_ = std::uniform_int_distribution<std::uint64_t>(1)(source);
        socket_ = os::try_bind_datagrams(doorbell_socket_name(id_));
    }
    return static_cast<bool>(socket_);
}

Doorbell::Wake Doorbell::sleep(Sequence sequence, Duration limit)
{
    const timespec timeout = to_timespec(limit);
    syscall(SYS_futex, &state_, FUTEX_WAIT, sequence, &timeout, nullptr, 0);
    return outcome(sequence);
}

// The sleeper stores its id and then loads the state, and `wake` does the reverse. So one sees the other.
Doorbell::Wake Doorbell::sleep(Sequence sequence, Duration limit, DoorbellSocket& own,
                               std::span<const int> descriptors)
{
    if (descriptors.empty() || !own.try_open()) {
        return sleep(sequence, limit);
    }
    auto* const place = std::ranges::find_if(sockets_, [&](std::atomic<std::uint64_t>& id) {
        std::uint64_t none = 0;
        return id.compare_exchange_strong(none, own.id_);
    });
    if (place == sockets_.end()) {
        return sleep(sequence, limit);
    }

    std::array<pollfd, 1 + max_rails> watched = {{{own.socket_.get(), POLLIN, 0}}};
    std::ranges::transform(descriptors, &watched[1], [](int number) { return pollfd{number, POLLIN, 0}; });
    const timespec timeout = to_timespec(limit);
    int ready =
        state_.load() == sequence ? ppoll(watched.data(), 1 + descriptors.size(), &timeout, nullptr) : 0;
    place->store(0);
    if (watched[0].revents != 0) {
        recv(own.socket_.get(), nullptr, 0, MSG_DONTWAIT);
        ready--;
    }
    return ready > 0 ? Wake::descriptor : outcome(sequence);
}

// A datagram that cannot be sent leaves its sleeper to wake at its limit.
void Doorbell::wake()
{
    std::uint32_t seen = state_.load();
    if ((seen & armed) == 0 || !state_.compare_exchange_strong(seen, seen + 1)) {
        return;
    }
    syscall(SYS_futex, &state_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
    for (const std::atomic<std::uint64_t>& socket : sockets_) {
        if (const std::uint64_t id = socket.load(); id != 0) {
            os::send_empty_datagram(doorbell_socket_name(id));
        }
    }
}

} // namespace moor::link::shm
