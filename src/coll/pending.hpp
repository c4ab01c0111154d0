// The three ways to run a collective: to its end, in the background, or again and again.
#pragma once

#include "coll/collectives.hpp"

#include <tuple>

namespace moor::coll {

// Runs `algorithm(exchange, arguments...)` to its end.
template <class Algorithm, class... Arguments>
[[gnu::always_inline]] inline std::optional<Mismatch> run(comm::Comm& team, Algorithm algorithm,
                                                          const Arguments&... arguments)
{
    Exchange exchange(team, Exchange::Mode::blocking);
    const Task finished = algorithm(exchange, arguments...);
    return exchange.mismatch();
}

// A collective that the engine's progress moves along. It holds copies of its arguments, and their layouts;
// the team is the owner's to keep alive. Creating one is itself a collective step, which takes a tag, so
// persistent ones may be started in any order. Do not destroy it while it is under way.
template <class Algorithm, class... Arguments>
class Pending {
public:
    Pending(comm::Comm& team, Exchange::Mode mode, Algorithm algorithm, Arguments... arguments)
        : exchange_(team, mode), algorithm_(algorithm), arguments_(std::move(arguments)...)
    {
        std::apply([&](const Arguments&... each) { (hold(each), ...); }, arguments_);
    }

    // A persistent one may start again whenever it is done.
    void start()
    {
        exchange_.forget_mismatch();
        task_ = std::apply([this](const Arguments&... each) { return algorithm_(exchange_, each...); },
                           arguments_);
    }

    bool is_done() const { return task_.is_done(); }
    const std::optional<Mismatch>& mismatch() const { return exchange_.mismatch(); }

private:
    void hold(const auto&) {}

    void hold(const Buffer& buffer)
    {
        if (buffer.layout != nullptr && (layouts_.empty() || layouts_.back().get() != buffer.layout)) {
            layouts_.emplace_back(buffer.layout);
        }
    }

    void hold(const Blocks& blocks)
    {
        for (const Buffer& buffer : blocks.samples()) {
            hold(buffer);
        }
    }

    Exchange exchange_;
    Algorithm algorithm_;
    std::tuple<Arguments...> arguments_;
    std::vector<Ref<const datatype::Layout>> layouts_;
    Task task_;
};

} // namespace moor::coll
