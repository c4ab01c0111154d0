// What the two ends know of sends that wait at their sender, because even their envelopes would be too many
// for the receiver.
//
// A sender that is paused offers only so many more messages. It keeps the rest in a hold, one for each
// context, and says that it does. The receiver then names the tags that it wants. The oldest send with such a
// tag is offered `ahead` of its turn, which only a receive with that very tag may make use of, since for it
// the sends that were passed over do not matter. A want of any tag is answered with the oldest send of all,
// and a `turn`. The holds empty, in order, when the pause ends.
#pragma once

#include "engine/request.hpp"

#include <map>
#include <set>

namespace moor::engine {

// A send's envelope, but for the tag.
struct Origin {
    Context context;
    Rank source = 0;

    static Origin of(const Envelope& envelope) { return {envelope.context, envelope.source}; }
    Envelope with_tag(int tag) const { return {context, source, tag}; }

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads what the compiler generates
    friend auto operator<=>(const Origin&, const Origin&) = default;
};

// The sender's side; see withholding.cpp.
struct Hold {
    std::map<std::uint64_t, Transfer*> sends; // by ticket, and so in order; also those that went ahead
    QueueTable unoffered;
    std::set<int> wanted; // tags that no send here has
    Transfer porter;      // stands for them all in the backlog, once the pause has ended
};

using Holds = std::map<std::pair<PeerId, Origin>, Hold>;

// The receiver's side; see seeking.cpp.
struct Holder {
    channel::Peer* peer = nullptr;
    Origin origin;
    std::set<int> wanted = {};  // tags that it has yet to answer
    std::set<int> blocked = {}; // tags whose receives must let an earlier one of any tag go first
};

using Holders = std::map<std::pair<Origin, PeerId>, Holder>;

} // namespace moor::engine
