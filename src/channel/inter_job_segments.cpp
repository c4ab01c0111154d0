#include "channel/inter_job_segments.hpp"

#include "channel/peer.hpp"
#include "channel/peer_table.hpp"

namespace moor::channel {

// We keep writing to a peer through the first segment that we shared with it, so that our packets stay in
// order. We read every segment.
void InterJobSegments::add(std::unique_ptr<link::shm::Endpoint> endpoint, std::vector<PeerId> members)
{
    for (int local_rank = 0; local_rank < std::ssize(members); local_rank++) {
        const PeerId id = members[local_rank];
        if (peers_.find(id) == nullptr && peers_.jobs().is_foreign(id)) {
            Peer& peer = peers_.add(id);
            peer.shm = ShmPeer(*endpoint, local_rank);
            peer.max_copied = peer.max_packet = endpoint->max_packet();
        }
    }
    release_unused();
    segments_.push_back({std::move(endpoint), std::move(members)});
}

bool InterJobSegments::is_unused(const Segment& segment) const
{
    for (int local_rank = 0; local_rank < std::ssize(segment.members); local_rank++) {
        if (peers_.jobs().is_foreign(segment.members[local_rank]) &&
            !segment.endpoint->is_peer_finished(local_rank)) {
            return false;
        }
    }
    return true;
}

// Unexpected messages may still point to a peer that has exited, and replies may be sent to it. Those go to
// private memory that nobody reads.
void InterJobSegments::redirect_to_sink(const Segment& segment)
{
    if (!sink_) {
        sink_ =
            std::make_unique<link::shm::Endpoint>(os::Mapping::anonymous(link::shm::segment_size(2)), 2, 0);
    }
    for (const PeerId id : segment.members) {
        if (Peer* peer = peers_.find(id); peer != nullptr && peer->shm.uses(*segment.endpoint)) {
            peer->shm = ShmPeer(*sink_, 1);
        }
    }
}

void InterJobSegments::release_unused()
{
    for (Segment& segment : segments_) {
        if (is_unused(segment)) {
            redirect_to_sink(segment);
            segment.endpoint.reset();
        }
    }
    std::erase_if(segments_, [](const Segment& segment) { return segment.endpoint == nullptr; });
}

void InterJobSegments::close()
{
    for (const Segment& segment : segments_) {
        segment.endpoint->close();
    }
}

void InterJobSegments::revoke_cma()
{
    for (const Segment& segment : segments_) {
        segment.endpoint->revoke_cma();
    }
}

} // namespace moor::channel
