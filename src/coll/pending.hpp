// Running a collective's task as a blocking, nonblocking or persistent operation.
#pragma once

#include "coll/collectives.hpp"
#include "engine/progress_thread.hpp"

#include <tuple>

namespace moor::coll {

// Runs `algorithm(exchange, arguments...)` as a blocking collective.
template <class Algorithm, class... Arguments>
[[gnu::always_inline]] inline std::optional<Mismatch> run(comm::Comm& comm, Algorithm algorithm,
                                                          const Arguments&... arguments)
{
    Exchange exchange(comm, Exchange::Mode::blocking);
    const Task finished = algorithm(exchange, arguments...);
    return exchange.mismatch();
}

// A nonblocking or persistent collective, which the engine's progress advances. It copies its arguments and
// retains their layouts. The owner must keep the communicator alive, and must not destroy an active
// collective.
//
// Construction is collective, because it takes the tag. Persistent collectives may therefore be started in
// any order.
template <class Algorithm, class... Arguments>
class Pending {
public:
    Pending(comm::Comm& comm, Exchange::Mode mode, Algorithm algorithm, Arguments... arguments)
        : exchange_(comm, mode), algorithm_(algorithm), arguments_(std::move(arguments)...)
    {
        std::apply([&](const Arguments&... each) { (retain_layouts(each), ...); }, arguments_);
        if (engine::has_async_progress() &&
            !std::apply([](const Arguments&... each) { return (calls_program(each) || ...); }, arguments_)) {
            exchange_.allow_background_progress();
        }
    }

    // A persistent collective may be started again once it is done.
    void start()
    {
        exchange_.clear_mismatch();
        task_ = std::apply([this](const Arguments&... each) { return algorithm_(exchange_, each...); },
                           arguments_);
    }

    bool is_done() const { return task_.is_done(); }
    const std::optional<Mismatch>& mismatch() const { return exchange_.mismatch(); }

private:
    static bool calls_program(const auto&) { return false; }
    static bool calls_program(const Reduction& reduction) { return !reduction.is_built_in(); }

    void retain_layouts(const auto&) {}

    void retain_layouts(const Buffer& buffer)
    {
        if (buffer.layout != nullptr && (layouts_.empty() || layouts_.back().get() != buffer.layout)) {
            layouts_.emplace_back(buffer.layout);
        }
    }

    void retain_layouts(const Blocks& blocks)
    {
        for (const Buffer& buffer : blocks.samples()) {
            retain_layouts(buffer);
        }
    }

    Exchange exchange_;
    Algorithm algorithm_;
    std::tuple<Arguments...> arguments_;
    std::vector<Ref<const datatype::Layout>> layouts_;
    Task task_;
};

} // namespace moor::coll
