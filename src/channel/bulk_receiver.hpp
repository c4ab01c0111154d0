// The receiver's half of a bulk transfer, which stripes it over the rails; see bulk_protocol.hpp.
//
// A stripe is cut from what is missing only as it is posted. The rails take turns, and one that cannot take a
// stripe now is passed over, so nothing waits for a rail that the sender has yet to connect.
#pragma once

#include "channel/bulk.hpp"
#include "channel/bulk_protocol.hpp"
#include "os/mapping.hpp"
#include "util/list.hpp"
#include "util/pool.hpp"

#include <memory>
#include <optional>
#include <vector>

namespace moor::channel {

class BulkReceiver {
    struct Receive;

public:
    class PeerState : public Hook<PeerState> { // linked while it has blocked receives
    private:
        friend BulkReceiver;

        List<Receive, Receive> blocked_; // a link had no room for the first one's next stripe
        int reads_in_flight_ = 0;
    };

    BulkReceiver(std::uint64_t job_token, Client& client, RailSet& rails, ReliableStream& stream,
                 BulkTransfers& bulk)
        : client_(client), rails_(rails), stream_(stream), bulk_(bulk), next_tag_(job_token)
    {
    }

    ~BulkReceiver();

    // Takes the first `size` bytes of an offer. With no `memory` they come through bounce buffers, and go to
    // Client::on_bulk_data. Client::on_bulk_done, which may come within this call, tells how many have
    // arrived from the start on: fewer than `size` if the receiver has given up. `memory` may be a GPU's only
    // if the offer `is_readable`.
    void start(Peer& from, Packet offer, Bytes size, std::optional<std::byte*> memory, void* owner,
               link::OptionalGpu gpu = {});

    // Whether the offer has a key for a rail that is in use.
    static bool is_readable(const Peer& from, Packet offer);

    // Takes nothing of an offer. The client must tell the sender to close it.
    void discard(Peer& from, Packet offer) { start(from, offer, 0, std::nullopt, nullptr); }

    void on_stripe_done(LinkOp& op);

    // The stripe is asked for again once the peer's path has been repaired.
    void on_stripe_failed(LinkOp& op);
    void on_closed(std::size_t rail);

    void for_each_posted(auto visit)
    {
        for (Stripe* stripe = posted_.first(); stripe != nullptr; stripe = posted_.after(*stripe)) {
            visit(*stripe);
        }
    }

    // Call it at each poll. Returns whether any blocked receive has got going.
    bool retry_blocked() { return !blocked_peers_.empty() && retry(); }

private:
    // It is either in `posted_`, or in its receive's `missing`.
    struct Stripe : LinkOp, Hook<Stripe> {
        Receive* receive = nullptr;
        Bytes offset = 0;
        std::byte* bounce_buffer = nullptr;
    };

    struct Receive : Hook<Receive> { // linked while it is blocked
        Peer* peer = nullptr;
        void* owner = nullptr; // null if it only discards
        std::optional<std::byte*> memory;
        link::OptionalGpu gpu;
        Bytes size = 0;
        Offer offer;
        BulkFin fin;
        std::uint32_t rails_read = 0;
        std::unique_ptr<std::byte[]> whole_message; // if it was sent ahead, and does not fit `memory`

        List<Stripe, Stripe> missing;
        int stripes_in_flight = 0;
        std::uint32_t next_rail = 0;
        Bytes max_stripe = 0; // shrinks if the links refuse
    };

    static bool is_sent_ahead(const Receive& receive);
    static std::uint32_t readable_rails(const Receive& receive);
    static std::uint32_t rails_for(const Receive& receive);
    static Bytes stripe_size(const Receive& receive);

    void advance_or_block(Receive& receive);
    void block(Receive& receive);
    bool retry();
    bool try_advance(Receive& receive);
    Bytes temporary_bytes();
    bool try_post_ahead(Receive& receive);
    link::PostResult post_on_any_rail(Receive& receive);
    link::PostResult post(Receive& receive, std::uint32_t rail);
    link::PostResult post_read(Stripe& stripe);
    link::PostResult post_tagged(Stripe& stripe);
    void take_back(Stripe& stripe);
    void finish(Receive& receive);

    std::byte* take_bounce_buffer();
    void release_bounce_buffer(Stripe& stripe);

    Client& client_;
    RailSet& rails_;
    ReliableStream& stream_;
    BulkTransfers& bulk_;

    Pool<Receive> receives_;
    Pool<Stripe> stripes_;
    List<Stripe, Stripe> posted_;
    List<PeerState, PeerState> blocked_peers_;

    // A tagged transfer has no header with the job's token. So tags start from that token, which keeps
    // another job's transfers from matching ours.
    std::uint64_t next_tag_;

    os::Mapping bounce_memory_; // mapped when first needed
    std::vector<std::byte*> free_bounce_buffers_;
};

} // namespace moor::channel
