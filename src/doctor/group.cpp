#include "doctor/group.hpp"

#include "runtime/runtime.hpp"
#include "util/settings.hpp"
#include "util/strings.hpp"

#include <set>

namespace moor::doctor {
namespace {

runtime::Runtime& join_runtime(std::vector<std::string> preferred)
{
    preferred.emplace_back("*");
    settings::set(settings::iface, join(preferred, ","));
    settings::set(settings::provider, "net,tcp,*");
    settings::set(settings::fallback, "yes");
    settings::set(settings::explain, "off");
    settings::set(settings::shm, "on");
    const engine::LockGuard guard; // against the progress thread, as in every use of the runtime
    return runtime::Runtime::acquire();
}

} // namespace

NodeGroup::NodeGroup(const std::vector<std::string>& preferred) : runtime_(join_runtime(preferred))
{
    const engine::LockGuard guard;
    std::set<NodeId> seen;
    for (Rank rank = 0; rank < runtime_.identity().size; rank++) {
        if (seen.insert(runtime_.engine().node_of(PeerId(rank))).second) {
            self_ = rank == runtime_.identity().rank ? size() : self_;
            ranks_.push_back(rank);
        }
    }
}

void NodeGroup::leave()
{
    const engine::LockGuard guard;
    runtime_.release(runtime::Runtime::ReleaseMode::collective);
}

void NodeGroup::abort(std::string_view message)
{
    const engine::LockGuard guard;
    runtime::Runtime::abort(2, message);
}

std::string NodeGroup::node_name() const
{
    const engine::LockGuard guard;
    return runtime_.node_name();
}

void NodeGroup::send(std::uint32_t to, const Encoded& bytes)
{
    const engine::LockGuard guard;
    engine::Engine& engine = runtime_.engine();
    engine::Transfer transfer;
    engine.start_send(transfer, PeerId(ranks_[to]), {engine.world_context(), runtime_.identity().rank, 0},
                      datatype::plain_bytes(bytes.data(), std::ssize(bytes)));
    engine.wait(transfer);
}

Encoded NodeGroup::receive(std::uint32_t from, const std::function<void()>& while_waiting)
{
    const engine::LockGuard guard;
    engine::Engine& engine = runtime_.engine();
    const engine::Envelope pattern = {engine.world_context(), ranks_[from], 0};
    if (while_waiting) {
        while (!engine.probe(pattern)) {
            engine::call_unlocked(while_waiting);
            engine.poll();
        }
    }
    engine.wait_until([&] { return engine.probe(pattern).has_value(); });

    Encoded bytes(engine.probe(pattern)->size);
    engine::Transfer transfer;
    engine.start_receive(transfer, pattern, datatype::plain_bytes(bytes.data(), std::ssize(bytes)));
    engine.wait(transfer);
    return bytes;
}

} // namespace moor::doctor
