// The ProcessManager of a rank whose launcher is from another release of Moor. See rpc/guest_protocol.hpp.
#pragma once

#include "client/process_manager.hpp"
#include "os/line_socket.hpp"
#include "rpc/rank_env.hpp"

namespace moor::client {

class Guest final : public ProcessManager {
public:
    Guest(os::Descriptor agent, rpc::RankEnv rank_env);

    Rank rank() const override { return rank_env_.rank; }
    Rank size() const override { return rank_env_.size; }
    std::vector<Rank> local_ranks() override { return rank_env_.local_ranks; }
    int application() override { return rank_env_.application; }
    Rank universe() override { return rank_env_.universe; }

    // Returns no bytes if the ranks must start again through PMIx.
    Encoded broadcast(const Encoded& bytes) override;
    void on_joined() override { agent_.send("started"); }
    void abort(int status, bool last_resort) override;

private:
    os::LineSocket agent_;
    rpc::RankEnv rank_env_;
};

} // namespace moor::client
