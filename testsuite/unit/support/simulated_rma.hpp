// The RMA and atomics of a SimulatedNetwork. Its NICs need no polling by the target, and keep no order.
//
// As on Slingshot, there is no product, and an atomic writes its result some time after it has read the
// element. It therefore loses whatever a CPU stores there in between.
#pragma once

#include "link/link.hpp"

#include <list>
#include <map>
#include <optional>
#include <random>
#include <vector>

namespace moor::unit {

class SimulatedRma {
public:
    // `depth` is how many operations a rank may have under way.
    SimulatedRma(unsigned seed, int max_delay, long depth)
        : random_(seed), max_delay_(max_delay), depth_(depth)
    {
    }

    link::RemoteAddress export_memory(Rank rank, const void* name, std::span<std::byte> memory);
    void revoke_memory(Rank rank, const void* name);
    std::size_t exports() const { return regions_.size(); }

    static bool has_atomic(link::AtomicKind kind)
    {
        return kind.operation != link::AtomicKind::Operator::product;
    }
    bool post(Rank origin, Rank target, const link::RmaOp& op, void* owner);
    bool post(Rank origin, Rank target, const link::AtomicOp& op, void* owner);

    // Moves all NICs one step, and delivers this rank's completions.
    bool poll(Rank rank, link::Listener& listener);

    // What the rank has posted may still be done, until the target closes too.
    void close(Rank rank);

private:
    struct Region {
        Rank rank;
        const void* name;
        std::span<std::byte> memory;
    };

    struct Access {
        enum class Stage { travelling, writing, returning };

        Rank origin;
        Rank target;
        link::RemoteAddress remote;
        std::vector<std::byte> data; // to write, or what has been read
        std::byte* into;             // null for a write
        void* owner;                 // null once the origin has closed
        std::optional<link::AtomicOp> atomic = {};
        Stage stage = Stage::travelling;
        int delay = 0;
    };

    bool add(Access access);
    void advance(Access& access);
    std::byte* memory_of(const Access& access) const;
    int next_delay() { return 1 + static_cast<int>(random_() % (max_delay_ + 1)); }

    std::minstd_rand random_;
    int max_delay_;
    long depth_;
    std::map<std::uint64_t, Region> regions_; // by key
    std::uint64_t next_key_ = 1;
    std::list<Access> accesses_;
    std::vector<Rank> closed_;
};

} // namespace moor::unit
