// The launcher's PMIx server, as a rank's way to learn its place, to meet the others, and to abort.
#pragma once

#include "base/ids.hpp"
#include "plan/codec.hpp"

#include <memory>

namespace moor::boot {

// The first of these loads libpmix, which costs more time and memory than all the rest of start-up.
// So a rank that has its place from the plugin makes one only to abort.
class Pmix {
public:
    // Whether this process was started by a PMIx launcher, and as which rank of which job.
    static bool is_offered();
    static std::string offered_namespace();
    static std::string offered_rank();

    Pmix();
    ~Pmix();

    Rank rank() const;
    Rank size() const;
    std::vector<Rank> local_ranks() const; // ascending

    // Waits for all ranks, and gives each the bytes that rank 0 passed.
    plan::Encoded broadcast(const plan::Encoded& bytes);

    void abort(int status);

private:
    struct Client;
    std::unique_ptr<Client> client_;
};

} // namespace moor::boot
