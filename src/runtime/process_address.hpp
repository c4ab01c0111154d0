// Everything that a process of another job needs in order to reach this one.
#pragma once

#include "os/environment.hpp"
#include "plan/rail.hpp"
#include "runtime/signal_sockets.hpp"
#include "util/error.hpp"
#include "util/ids.hpp"

#include <string>

namespace moor::runtime {

// It holds the job token, so it must stay secret.
struct ProcessAddress {
    JobId job = {};
    std::uint64_t token = 0;
    Rank job_size = 0;
    Rank rank = 0;
    std::string node_name = {};
    std::uint64_t host_id = 0; // see client::JobClient::host_ids
    bool shares_memory = false;
    bool is_reproducible = false;
    plan::Rail rail = {};                 // with no provider until the process has a network
    std::uint16_t probe_port = 0;         // of its job on its node; 0 unless the rail has an IP address
    os::Environment fabric_settings = {}; // of the rail's provider; see plan/shared_settings.hpp
    SignalAddress signal_address = {};
    std::uint64_t socket_id = 0; // names the socket at which it receives an inter-job segment

    void check() const
    {
        if (rank < 0 || rank >= job_size) {
            fail("a process claims to be rank {} in a job of {}", rank, job_size);
        }
    }

    void fields(auto& visit)
    {
        visit.all(job, token, job_size, rank, node_name, host_id, shares_memory, is_reproducible,
                  rail.provider, rail.interface, rail.address, probe_port, fabric_settings, signal_address,
                  socket_id);
    }
};

} // namespace moor::runtime
