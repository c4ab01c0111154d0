#include "link/ofi/fabric_link.hpp"

#include "os/descriptor.hpp"

namespace moor::link::ofi {

FabricLink::FabricLink(std::shared_ptr<Domain> domain, std::size_t peers, AddressBook book)
    : endpoint_(std::move(domain), peers),
      peers_(endpoint_, std::move(book)),
      packets_(endpoint_, peers_),
      bulk_(endpoint_, peers_, packets_),
      reads_(endpoint_, peers_),
      rma_(endpoint_, peers_)
{
}

FabricLink::~FabricLink()
{
    endpoint_.close(); // first, because the provider still uses the parts' buffers and operations
}

bool FabricLink::poll(Listener& listener)
{
    if (early_polls_left_ > 0) [[unlikely]] {
        early_polls_left_--;
        os::reserve_standard_streams();
    }
    packets_.post_receives(); // here, not after delivery, where it would delay the reply
    if (bulk_.has_waiting() && bulk_.post_waiting(listener)) [[unlikely]] {
        return true;
    }

    Completion completions[16];
    const ssize_t count = fi_cq_read(endpoint_.queue(), completions, std::size(completions));
    if (count == -FI_EAGAIN) {
        return false;
    }
    if (count == -FI_EAVAIL) {
        read_error();
        return true;
    }
    endpoint_.check(count, "fi_cq_read");
    for (const Completion& completion : std::span(completions, count)) {
        Operation::of(completion.op_context)->on_complete(completion, listener);
    }
    return count > 0;
}

void FabricLink::read_error()
{
    fi_cq_err_entry error = {};
    const ssize_t result = fi_cq_readerr(endpoint_.queue(), &error, 0);
    if (result == -FI_EAGAIN) {
        return;
    }
    endpoint_.check(result, "fi_cq_readerr");

    Operation* operation = Operation::of(error.op_context);
    const plan::FaultCode code = endpoint_.domain().code_of(error);
    if (operation == nullptr || !operation->recover(code)) {
        peers_.fail_transfer(operation, code);
    }
}

} // namespace moor::link::ofi
