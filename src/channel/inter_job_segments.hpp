// The further segments of shared memory through which this process reaches local peers of other jobs.
#pragma once

#include "channel/packet.hpp"
#include "link/shm/endpoint.hpp"

#include <memory>
#include <vector>

namespace moor::channel {

class PeerTable;

class InterJobSegments {
public:
    explicit InterJobSegments(PeerTable& peers) : peers_(peers) {}

    bool empty() const { return segments_.empty(); }

    // `members` are in the order of their local ranks in the segment.
    void add(std::unique_ptr<link::shm::Endpoint> endpoint, std::vector<PeerId> members);

    // Unmaps the segments in which all processes of other jobs have finished.
    void release_unused();

    void close();
    void revoke_cma();

    // Like Endpoint::poll, with `take(sender, kind, packet)`.
    template <class Take>
    bool poll(Take take)
    {
        bool any = false;
        for (const Segment& segment : segments_) {
            any |= segment.endpoint->poll([&](int local_rank, std::uint16_t kind, Packet packet) {
                return take(segment.members[local_rank], static_cast<Kind>(kind), packet);
            });
        }
        return any;
    }

private:
    struct Segment {
        std::unique_ptr<link::shm::Endpoint> endpoint;
        std::vector<PeerId> members;
    };

    bool is_unused(const Segment& segment) const;
    void redirect_to_sink(const Segment& segment);

    PeerTable& peers_;
    std::vector<Segment> segments_;
    std::unique_ptr<link::shm::Endpoint> sink_; // for the peers of segments that have been released
};

} // namespace moor::channel
