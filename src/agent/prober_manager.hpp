// Runs all of the agent's libfabric calls in prober processes. A provider that crashes or hangs takes down
// one prober, and costs the job only that candidate. A healthy node starts just one prober.
#pragma once

#include "agent/prober_process.hpp"
#include "plan/rxm_pools.hpp"

namespace moor::agent {

struct ProviderListing {
    std::vector<plan::ProviderEntry> entries;
    plan::LockLimit lock_limit; // of the probers, and so of the ranks
    std::string error;          // set if libfabric cannot be used at all
    std::string hint; // names the providers that crashed or hung, or else a fault in FI_PROVIDER_PATH
};

class ProberManager {
public:
    using ResultHandler = std::function<void(const std::variant<rpc::EndpointsOpened, rpc::ProbeResult>&)>;

    // The probers run with the environment of the rank that sent `request`, which has started the server.
    ProberManager(os::EventLoop& loop, std::shared_ptr<ForkServer> server, const rpc::Join& request,
                  prober::ProbeId probe_id, Rank job_size);
    ProberManager(const ProberManager&) = delete;

    void list_providers(std::function<void(const ProviderListing&)> on_listed);

    // `on_result` gets an EndpointsOpened that carries `nic_of_rank`, and a ProbeResult after each `probe`.
    void open(const rpc::OpenEndpoints& open, std::uint16_t port, std::vector<std::uint8_t> nic_of_rank,
              ResultHandler on_result);
    void probe(const rpc::ProbeRequest& probe, const plan::Inventory& inventory);

    // Calls `on_closed` once the trial endpoints are known to be closed. A prober that hangs is killed.
    void close(std::function<void()> on_closed = {});

    // Kills the prober to free its memory. The next `open` starts another, with queues for a few peers only.
    void stop_prober();

private:
    void start_prober();
    void on_prober_message(const rpc::Frame& frame);
    void on_loaded(prober::Loaded loaded);
    void on_prober_died(plan::FailureMode mode, const std::string& detail);
    void list_separately();
    void list_provider(const std::string& provider);
    void finish_listing();
    void finish_closing();

    os::EventLoop& loop_;
    std::shared_ptr<ForkServer> server_;
    os::Environment environment_;
    prober::Load load_;
    std::unique_ptr<ProberProcess> prober_;

    std::function<void(const ProviderListing&)> on_listed_; // set while providers are being listed
    ProviderListing listing_;
    std::vector<std::string> providers_;
    std::string provider_path_fault_;
    std::map<std::string, std::unique_ptr<ProberProcess>> listers_;

    ResultHandler on_result_;
    rpc::OpenEndpoints open_request_;
    std::vector<std::uint8_t> nic_of_rank_;
    std::uint8_t opening_nic_ = 0;
    std::uint16_t port_ = 0;
    bool is_opening_ = false;
    bool is_closing_ = false; // the prober may still be closing the previous round's endpoints
    std::function<void()> on_closed_;
};

} // namespace moor::agent
