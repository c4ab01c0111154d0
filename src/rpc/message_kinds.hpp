// The kind of every control message, grouped by protocol, with the way that it travels.
#pragma once

#include <cstdint>

namespace moor::rpc {

// Raise it with any change to the order of the kinds, to a message or to a daemon's config.
constexpr std::uint16_t protocol_version = 7;

// A message's body is the struct with the kind's name, in the header that its group names: `begin_run`
// carries a BeginRun. A kind with no such struct has no body. "+ fd" means that a descriptor travels with the
// message.
enum class Kind : std::uint16_t {
    // Authentication (connection.hpp). An authenticated connection shows only these two kinds on the wire.
    handshake,
    encrypted,

    // Starting the step, before the tasks exec (messages.hpp).
    hello,           // agent > hub
    admitted,        // hub > agent
    register_task,   // task > agent
    task_assignment, // agent > task

    // Wire-up in MPI_Init, in this order (messages.hpp).
    join,               // rank > agent
    request_run,        // agent > hub
    begin_run,          // hub > agents
    guest_value,        // agent > hub > agents, in place of begin_run and all that follows
    use_pmix,           // hub > agents > ranks: some agent cannot reach the hub, so start again through PMIx
    join_reply,         // agent > rank, + fd of the node's shared memory
    late_ranks,         // agent > hub
    warning,            // agent > hub
    node_description,   // agent > hub
    open_endpoints,     // hub > agent
    endpoints_opened,   // agent > hub
    probe_request,      // hub > agent > prober
    probe_result,       // prober > agent > hub
    close_endpoints,    // hub > agent > prober, after a round in a running job
    commit_plan,        // hub > agents
    plan_file,          // agent > ranks, + fd
    new_port,           // rank > agent with no body, and back
    publish_addresses,  // rank > agent > hub
    address_table,      // hub > agents
    address_table_file, // agent > ranks, + fd

    // Failures and signals in a running job (messages.hpp).
    path_suspect, // rank > agent > hub
    signal,       // hub > agents; also agent > hub, if the launcher has signalled the step
    abort,        // rank > agent > hub
    rank_died,    // agent > hub
    task_ended,   // agent > hub
    log_record,   // a child job's or guests' hub > agent > hub
    end_job,      // hub > agents > ranks

    // Network health (health_messages.hpp).
    monitor_rail,   // hub > agent
    health_report,  // agent > hub
    query_health,   // hub > agent, which replies with a health_report
    keepalive,      // hub > agent, which ignores it
    errors_return,  // rank > agent > hub: the program wants network errors returned, not fatal
    link_fault,     // rank > agent > hub
    network_failed, // hub > agents > ranks

    // Hang detection and `moorctl status` (wait_messages.hpp).
    stalled,           // rank > agent > hub
    query_rank_states, // hub > agents > ranks
    rank_state,        // rank > agent
    node_state,        // agent > hub
    job_status,        // moorctl > agent > hub with no body, and back

    // Failover between rails (failover_messages.hpp).
    standby_rails_probed, // hub > agents: the probers are no longer needed
    rail_advice,          // hub > agents > ranks
    path_event,           // rank > agent > hub
    relayed_signal,       // rank > agent > hub > agent > rank

    // The fence in MPI_Finalize. An agent enters it once all of its ranks have.
    enter_fence,    // rank > agent > hub
    rejoin,         // rank > agent > hub, and back: the rank uses MPI again
    fence_complete, // hub > agents > ranks
    goodbye,        // agent > hub: the agent is about to exit normally

    // Ranks and spawned jobs that exit at different times (exit_messages.hpp).
    idle,               // rank > agent, on to the hub for the node's last active rank, and back
    ranks_exited,       // agent > hub > agents > ranks
    exited_rank_needed, // rank > agent > hub
    spawned_jobs,       // hub > agents > ranks

    // Spawning and the name service (spawn_messages.hpp).
    spawn_message, // rank > agent > hub, and back
    pass_stream,   // rank > agent, + fd; sent for stdout and then stderr, which spawned tasks inherit

    // mpiexec and its proxies (mpiexec/messages.hpp).
    output_stream,   // agent > its parent, + fd of the end to read; see messages.hpp
    job_spec,        // mpiexec > proxy
    output,          // proxy > mpiexec
    input,           // mpiexec > proxy
    credit,          // either way: there is room for another output or input
    terminal_signal, // mpiexec > proxy
    proxy_exit,      // proxy > mpiexec

    // An agent and its fork server (fork_server_messages.hpp).
    start_fork_server, // agent > rank, + fd of the server's end of a socket
    daemon_descriptor, // agent > fork server, + fd
    start_daemon,      // agent > fork server
    daemon_started,    // fork server > agent, + pidfd
    daemon_ended,      // fork server > agent

    // An agent and its prober (prober/messages.hpp).
    load,             // agent > prober
    loaded,           // prober > agent
    provider_entries, // agent > prober with no body, and back
    open_nics,        // agent > prober
    opening,          // prober > agent
    endpoints_closed, // prober > agent
    still_probing,    // prober > agent, each second past the timeout while some path shows signs of life
};

} // namespace moor::rpc
