// Sends and receives that own their bytes, for the engine's tests.
#pragma once

#include "testsuite/unit/support/cluster.hpp"
#include "testsuite/unit/unit.hpp"

#include <algorithm>

namespace moor::unit {

inline std::vector<std::byte> payload_of(unsigned number, Bytes size)
{
    std::vector<std::byte> bytes(size);
    std::minstd_rand random(number + 1);
    std::generate(bytes.begin(), bytes.end(), [&] { return std::byte(random() >> 8); });
    return bytes;
}

struct Send : engine::Transfer {
    Send(Cluster& cluster, Rank from, Rank to, int tag, std::vector<std::byte> payload,
         engine::SendMode how = engine::SendMode::standard, bool blocking = false)
        : bytes(std::move(payload))
    {
        is_blocking = blocking;
        const auto data = datatype::plain_bytes(bytes.data(), std::ssize(bytes));
        cluster[from].start_send(*this, PeerId(to), {{}, from, tag}, data, how);
    }

    std::vector<std::byte> bytes;
};

struct Receive : engine::Transfer {
    Receive(Cluster& cluster, Rank at, Rank from, int tag, Bytes capacity) : bytes(capacity)
    {
        cluster[at].start_receive(*this, {{}, from, tag}, datatype::plain_bytes(bytes.data(), capacity));
    }

    bool holds(const std::vector<std::byte>& payload) const
    {
        return done && status.size == std::ssize(payload) &&
               std::equal(payload.begin(), payload.end(), bytes.begin());
    }

    std::vector<std::byte> bytes;
};

// Runs `test` on two ranks for each way in which data can travel between them.
template <class Test>
void on_every_path(Test test, engine::Tuning tuning = {})
{
    const auto run = [&](std::vector<int> nodes, const NetworkModel& model) {
        Cluster cluster(std::move(nodes), model, tuning);
        test(cluster);
    };
    run({0, 0}, {});
    run({0, 1}, {});
    run({0, 1}, NetworkModel::adverse(6)); // reads, and tagged transfers when the keys run out
    run({0, 1}, NetworkModel::adverse(7)); // sent ahead
    tuning.single_copy = false;
    run({0, 0}, {});
    tuning.single_copy = tuning.use_cells = true;
    run({0, 0}, {});
}

} // namespace moor::unit
