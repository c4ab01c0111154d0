// Accumulates, and the request-based RMA calls.
#include "mpi/call/rma/accesses.hpp"

namespace moor::mpi {
namespace {

class RequestedAccess final : public Operation {
public:
    explicit RequestedAccess(Ref<rma::CompletionCounter> counter) : counter_(std::move(counter)) {}

    void start() override {}
    bool is_done() const override { return counter_->pending == 0; }

    void report(MPI_Status&) override
    {
        if (counter_->fault) {
            throw rma::Fault(*counter_->fault);
        }
    }

private:
    Ref<rma::CompletionCounter> counter_;
};

// The standard allows request-based calls in passive epochs only, but other MPIs accept them in any.
template <class Access>
MPI_Request request_access(Window& win, Access access)
{
    Ref<rma::CompletionCounter> counter = make_ref<rma::CompletionCounter>();
    access(counter.get());
    return start_operation(&win, std::make_unique<RequestedAccess>(std::move(counter)));
}

void require_same_element(const char* name, const Data& data, const Datatype& target)
{
    if (data.layout().element() != target.layout().element() && data.buffer().size != 0 &&
        target.layout().size() != 0) {
        reject(MPI_ERR_TYPE,
               "{} is {} and target_datatype is {}, which are not made of the same predefined datatype", name,
               data.type->label(), target.label());
    }
}

// `origin` is null for MPI_NO_OP, and `result` for a plain accumulate.
void accumulate_data(const Data* origin, const Data* result, const rma::TargetBuffer& target,
                     Datatype& target_type, const Operator& op, Window& win, rma::CompletionCounter* counter)
{
    rma::AccumulateOp update = op.accumulation(target_type, target.count);
    if (!win.is_target("target_rank", target.rank)) {
        return;
    }
    if (update.element == datatype::Element::mixed) {
        update.element = datatype::Element::byte; // it is only read or replaced
    }

    datatype::Buffer operand;
    if (origin != nullptr) {
        operand = origin->buffer();
        require_same_element("origin_datatype", *origin, target_type);
        require_room("origin", operand.size, "target", target.size());
    }
    datatype::Buffer old_values;
    if (result != nullptr) {
        old_values = result->buffer();
        require_same_element("result_datatype", *result, target_type);
        require_room("target", target.size(), "result", old_values.size);
        update.operation = operand.size != 0 ? update.operation : datatype::Operation::no_op;
    } else if (!update.has_operand()) {
        reject(MPI_ERR_OP, "op is MPI_NO_OP, which is only for the calls that fetch");
    }
    win.core.accumulate(update, operand, result != nullptr ? &old_values : nullptr, target, counter);
}

// With MPI_NO_OP the origin's arguments mean nothing.
void fetch_data(const DeferredData& origin, const Data& result, const rma::TargetBuffer& target,
                Datatype& target_type, const Operator& op, Window& win, rma::CompletionCounter* counter)
{
    const bool has_operand = op.accumulation(target_type, target.count).has_operand();
    const Data operand = has_operand ? origin.get() : result;
    accumulate_data(has_operand ? &operand : nullptr, &result, target, target_type, op, win, counter);
}

// Floating-point numbers can be equal in value and differ in their bits.
bool is_comparable(datatype::Element element)
{
    return element < datatype::Element::float16;
}

} // namespace

void reject_target(Count count, const Datatype& type)
{
    if (!type.is_committed()) {
        reject(MPI_ERR_TYPE, "target_datatype is {}, which has not been committed", type.label());
    }
    reject(MPI_ERR_COUNT, "target_count is {}, and so many of {} do not fit in memory", count, type.label());
}

void reject_longer(const char* source, Bytes size, const char* destination, Bytes room)
{
    reject(MPI_ERR_TRUNCATE, "the {} has {} bytes, but the {} has room for {}", source, size, destination,
           room);
}

void reject_derived(const Datatype& type)
{
    reject(MPI_ERR_TYPE, "datatype is {}, but this call takes only a predefined one", type.label());
}

void call::accumulate(const Data& origin_addr, int target_rank, Count target_disp, Count target_count,
                      Datatype& target_datatype, Operator& op, Window& win)
{
    const rma::TargetBuffer target = target_of(target_rank, target_disp, target_count, target_datatype);
    accumulate_data(&origin_addr, nullptr, target, target_datatype, op, win, nullptr);
}

void call::get_accumulate(const DeferredData& origin_addr, const Data& result_addr, int target_rank,
                          Count target_disp, Count target_count, Datatype& target_datatype, Operator& op,
                          Window& win)
{
    const rma::TargetBuffer target = target_of(target_rank, target_disp, target_count, target_datatype);
    fetch_data(origin_addr, result_addr, target, target_datatype, op, win, nullptr);
}

void call::compare_and_swap(const void* origin_addr, const void* compare_addr, void* result_addr,
                            Datatype& datatype, int target_rank, Count target_disp, Window& win)
{
    const datatype::Layout& layout = datatype.layout();
    if (!layout.is_element() || !is_comparable(layout.element())) {
        reject(MPI_ERR_TYPE, "datatype is {}, but this call takes only integers, logicals and bytes",
               datatype.label());
    }
    if (win.is_target("target_rank", target_rank)) {
        win.core.compare_and_swap(origin_addr, compare_addr, result_addr,
                                  {target_rank, target_disp, 1, layout});
    }
}

void call::rput(const Data& origin_addr, int target_rank, Count target_disp, Count target_count,
                Datatype& target_datatype, Window& win, MPI_Request& request)
{
    const rma::TargetBuffer target = target_of(target_rank, target_disp, target_count, target_datatype);
    request = request_access(
        win, [&](rma::CompletionCounter* counter) { put_data(origin_addr, target, win, counter); });
}

void call::rget(const Data& origin_addr, int target_rank, Count target_disp, Count target_count,
                Datatype& target_datatype, Window& win, MPI_Request& request)
{
    const rma::TargetBuffer target = target_of(target_rank, target_disp, target_count, target_datatype);
    request = request_access(
        win, [&](rma::CompletionCounter* counter) { get_data(origin_addr, target, win, counter); });
}

void call::raccumulate(const Data& origin_addr, int target_rank, Count target_disp, Count target_count,
                       Datatype& target_datatype, Operator& op, Window& win, MPI_Request& request)
{
    const rma::TargetBuffer target = target_of(target_rank, target_disp, target_count, target_datatype);
    request = request_access(win, [&](rma::CompletionCounter* counter) {
        accumulate_data(&origin_addr, nullptr, target, target_datatype, op, win, counter);
    });
}

void call::rget_accumulate(const DeferredData& origin_addr, const Data& result_addr, int target_rank,
                           Count target_disp, Count target_count, Datatype& target_datatype, Operator& op,
                           Window& win, MPI_Request& request)
{
    const rma::TargetBuffer target = target_of(target_rank, target_disp, target_count, target_datatype);
    request = request_access(win, [&](rma::CompletionCounter* counter) {
        fetch_data(origin_addr, result_addr, target, target_datatype, op, win, counter);
    });
}

} // namespace moor::mpi
