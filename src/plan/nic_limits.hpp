// What an RDMA device can hold, as ibv_query_device reports it.
#pragma once

#include <cstdint>

namespace moor::plan {

// The defaults limit nothing.
struct NicLimits {
    std::uint32_t max_qp = INT32_MAX;     // queue pairs, for all processes together
    std::uint32_t max_qp_wr = INT32_MAX;  // the depth of a queue pair
    std::uint32_t max_cqe = INT32_MAX;    // the depth of a completion queue
    std::uint32_t max_srq = INT32_MAX;    // shared receive queues; 0 on some NICs
    std::uint32_t max_srq_wr = INT32_MAX; // the depth of a shared receive queue

    friend bool operator==(const NicLimits&, const NicLimits&) = default;

    void fields(auto& visit)
    {
        visit("max_qp", max_qp);
        visit("max_qp_wr", max_qp_wr);
        visit("max_cqe", max_cqe);
        visit("max_srq", max_srq);
        visit("max_srq_wr", max_srq_wr);
    }
};

} // namespace moor::plan
