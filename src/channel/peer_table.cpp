#include "channel/peer_table.hpp"

#include "channel/peer.hpp"

namespace moor::channel {
namespace {

Bytes index_size(std::uint32_t peers)
{
    return peers * Bytes{sizeof(void*)};
}

} // namespace

PeerTable::PeerTable(const JobTable::Job& own_job, Client& client)
    : client_(client), index_(os::Mapping::anonymous(index_size(own_job.size)))
{
    jobs_.add(own_job);
}

PeerId PeerTable::add_job(const JobTable::Job& job)
{
    index_.grow(index_size(jobs_.size() + job.size));
    return jobs_.add(job);
}

bool PeerTable::is_foreign(const Peer& peer) const
{
    return jobs_.is_foreign(peer.id);
}

Peer& PeerTable::add(PeerId id)
{
    Peer& peer = client_.create_peer();
    peer.id = id;
    peers_.emplace_back(peer);
    index()[static_cast<std::uint32_t>(id)] = &peer;
    return peer;
}

} // namespace moor::channel
