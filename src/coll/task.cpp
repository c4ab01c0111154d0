#include "coll/task.hpp"

#include "engine/network_failure.hpp"
#include "util/log.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <memory>

namespace moor::coll {

void Task::throw_network_failure()
{
    throw *network_failure_;
}

void Task::promise_type::unhandled_exception()
{
    try {
        throw;
    } catch (const engine::NetworkFailure& failure) {
        if (network_failure_ == nullptr) {
            network_failure_ = std::make_unique<engine::NetworkFailure>(failure).release();
        }
        return;
    } catch (const std::bad_alloc&) {
        report("a collective operation ran out of memory, so the other ranks cannot finish it");
    } catch (const std::exception& error) {
        report(fmt::format("a collective operation failed, so the other ranks cannot finish it: {}",
                           error.what()));
    } catch (...) {
        report("a reduction operator threw an exception, so the other ranks cannot finish");
    }
    std::abort();
}

} // namespace moor::coll
