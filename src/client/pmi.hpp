// A client for the PMI-1 wire protocol, which Hydra's mpiexec and `srun --mpi=pmi2` serve on an inherited
// socket.
#pragma once

#include "client/process_manager.hpp"
#include "os/process.hpp"

#include <map>

namespace moor::client {

class Pmi final : public ProcessManager {
public:
    explicit Pmi(const os::Environment& environment);
    Pmi(const Pmi&) = delete;
    ~Pmi() override;

    Rank rank() const override { return rank_; }
    Rank size() const override { return size_; }
    std::vector<Rank> local_ranks() override;
    int application() override;
    Rank universe() override;
    Encoded broadcast(const Encoded& bytes) override;
    void abort(int status, bool last_resort) override;

private:
    using Reply = std::map<std::string, std::string>;

    bool send_command(const std::string& command) const;
    std::string read_line(bool waits_for_ranks) const;
    Reply request(const std::string& command, bool waits_for_ranks = false) const;
    void put(const std::string& key, std::string_view value) const;
    std::string get(const std::string& key) const;

    int socket_; // never closed: the launcher would take that for the task's exit
    Rank rank_;
    Rank size_;
    std::string kvs_name_;
    bool is_slurm_ = false;
};

// The ranks on the node of `rank`, from PMI_process_mapping. "(vector,(0,2,4))" says that two nodes from
// node 0 have four consecutive ranks each, and the pattern repeats until `size` are placed. The Hydra of
// MPICH 4.2 also writes "3" for (3,1,1), and "[BLOCK,...]x5" for five repetitions of those blocks.
std::vector<Rank> ranks_on_same_node(Rank rank, Rank size, std::string_view mapping);

} // namespace moor::client
