// A client for the launcher's PMIx server, which Slurm and Open MPI's mpiexec provide.
#pragma once

#include "client/process_manager.hpp"

#include <memory>

namespace moor::client {

// The first instance loads libpmix, which costs more time and memory than all the rest of start-up. So a rank
// that got its position from the plugin creates one only to abort.
class Pmix final : public ProcessManager {
public:
    // Whether this process was started by a PMIx launcher, and as which rank of which job.
    static bool is_offered();
    static std::string offered_namespace();
    static std::string offered_rank();

    Pmix();
    ~Pmix() override;

    Rank rank() const override;
    Rank size() const override;
    std::vector<Rank> local_ranks() override;
    int application() override;
    Rank universe() override;
    Encoded broadcast(const Encoded& bytes) override;
    void abort(int status, bool last_resort) override;

private:
    struct Client;
    std::unique_ptr<Client> client_;
};

} // namespace moor::client
