#include "link/ofi/fabric_link.hpp"

#include "os/descriptor.hpp"

namespace moor::link::ofi {

FabricLink::FabricLink(std::shared_ptr<Domain> domain, std::size_t peers, AddressBook book)
    : endpoint_(std::move(domain), peers),
      peers_(endpoint_, std::move(book)),
      packets_(endpoint_, peers_),
      rings_(endpoint_, packets_.max_packet()),
      receives_(endpoint_, rings_, packets_.max_packet(),
                endpoint_.domain().pools().packets - packets_.buffer_count()),
      bulk_(endpoint_, peers_, packets_),
      reads_(endpoint_, peers_),
      rma_(endpoint_, peers_)
{
    try {
        receives_.post_free();
        if (endpoint_.domain().provider().quirks.has_resettable_sockets) {
            tcp_.emplace(address());
        }
    } catch (const std::exception&) {
        endpoint_.close(); // as in the destructor
        throw;
    }
}

FabricLink::~FabricLink()
{
    if (tcp_) {
        tcp_->stop_listening();
    }
    endpoint_.close(); // first, because the provider still uses the parts' buffers and operations
}

bool FabricLink::poll(Listener& listener)
{
    if (next_ == end_) {
        const bool any = read_completions(listener);
        if (next_ == end_) {
            return any;
        }
    }
    do {
        const Completion& completion = *next_++;
        if (completion.op_context != nullptr) {
            Operation::of(completion.op_context)->on_complete(completion, listener);
        } else {
            rings_.on_written(static_cast<std::uint32_t>(completion.data), listener);
        }
    } while (!listener.take_stop() && next_ != end_);
    return true;
}

// Returns whether anything has happened.
inline bool FabricLink::read_completions(Listener& listener)
{
    if (early_polls_left_ > 0) [[unlikely]] {
        early_polls_left_--;
        os::reserve_standard_streams();
    }
    receives_.post_free(); // here, not after delivery, where it would delay the reply
    if (bulk_.has_waiting() && bulk_.post_waiting(listener)) [[unlikely]] {
        return true;
    }

    const ssize_t count = fi_cq_read(endpoint_.queue(), completions_.data(), completions_.size());
    if (count < 0) {
        return count != -FI_EAGAIN && handle_failed_read(count, listener);
    }
    next_ = completions_.data();
    end_ = next_ + count;
    return count > 0;
}

[[gnu::noinline]] bool FabricLink::handle_failed_read(ssize_t code_of_read, Listener& listener)
{
    if (code_of_read != -FI_EAVAIL) {
        endpoint_.check(code_of_read, "fi_cq_read");
    }
    fi_cq_err_entry error = {};
    const ssize_t result = fi_cq_readerr(endpoint_.queue(), &error, 0);
    if (result == -FI_EAGAIN) {
        return true;
    }
    endpoint_.check(result, "fi_cq_readerr");

    Operation* operation = Operation::of(error.op_context);
    const plan::FaultCode code = endpoint_.domain().code_of(error);
    if (operation == nullptr || !operation->recover(code)) {
        peers_.fail_transfer(operation, code, listener);
    }
    if ((error.flags & FI_MULTI_RECV) != 0) {
        operation->on_complete({error.op_context, FI_MULTI_RECV, 0, nullptr, 0}, listener);
    }
    return true;
}

} // namespace moor::link::ofi
