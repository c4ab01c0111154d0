#include "mpi/abi/mpich/request_hooks.hpp"

#include "engine/lock.hpp"
#include "mpi/call/p2p/messaging.hpp"
#include "mpi/object/request.hpp"

#include <map>
#include <memory>
#include <utility>

namespace moor::mpi {
namespace {

// Stands for the send or receive of a request that had no operation.
class PlainTransfer final : public Operation {
public:
    explicit PlainTransfer(engine::Transfer& transfer) : transfer_(transfer) {}

    void start() override {}
    bool is_done() const override { return transfer_.done; }
    void report(MPI_Status& status) override { report_transfer(transfer_, &status); }
    engine::Transfer* receive() override { return &transfer_; }

    void cancel() override
    {
        if (!transfer_.done) {
            current_engine().cancel(transfer_);
        }
    }

private:
    engine::Transfer& transfer_;
};

class HookedOperation final : public Operation {
public:
    HookedOperation(std::unique_ptr<Operation> inner, bool is_running, const MPII_Request_hooks& hooks,
                    void* state)
        : inner_(std::move(inner)), is_running_(is_running), hooks_(hooks), state_(state)
    {
    }

    ~HookedOperation() override { hooks_.on_destroy(state_); }

    void start() override
    {
        hooks_.on_start(state_);
        inner_->start();
        is_running_ = true;
    }

    bool is_done() const override { return inner_->is_done(); }
    void cancel() override { inner_->cancel(); }
    engine::Transfer* receive() override { return inner_->receive(); }

    void report(MPI_Status& status) override
    {
        finish();
        inner_->report(status);
    }

    // No call will complete a freed request, so its data must be copied back as soon as it arrives.
    void on_handle_freed() override
    {
        if (engine::Transfer* transfer = receive(); is_running_ && transfer != nullptr && !transfer->done) {
            freed_receives().emplace(transfer, this);
            transfer->on_done = on_received;
        } else if (is_running_ && (transfer != nullptr || is_done())) {
            finish();
        }
        inner_->on_handle_freed();
    }

private:
    using Receives = std::multimap<const engine::Request*, HookedOperation*>;

    // Never destroyed, because programs call MPI from their own exit handlers.
    static Receives& freed_receives()
    {
        static auto* receives = new Receives;
        return *receives;
    }

    static void on_received(engine::Request& transfer)
    {
        transfer.on_done = nullptr;
        while (const auto entry = freed_receives().extract(&transfer)) {
            entry.mapped()->finish();
        }
    }

    void finish()
    {
        if (std::exchange(is_running_, false)) {
            hooks_.on_done(state_);
        }
    }

    std::unique_ptr<Operation> inner_;
    bool is_running_;
    const MPII_Request_hooks& hooks_;
    void* state_;
};

} // namespace
} // namespace moor::mpi

int MPII_Request_add_hooks(MPI_Request handle, const MPII_Request_hooks* hooks, void* state)
{
    using moor::mpi::Request;
    const moor::engine::Guard guard;
    Request* request = moor::mpi::find<Request>(handle);
    if (request == nullptr) {
        return 0;
    }
    if (request->operation == nullptr) {
        request->operation = std::make_unique<moor::mpi::PlainTransfer>(request->transfer);
    }
    request->operation = std::make_unique<moor::mpi::HookedOperation>(std::move(request->operation),
                                                                      request->is_active, *hooks, state);
    return 1;
}
