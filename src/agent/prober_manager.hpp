// The agent's dealings with libfabric, all of them through probers. A provider that crashes or hangs takes
// one prober with it, and costs the job only that candidate. A healthy node starts just one.
#pragma once

#include "agent/prober_process.hpp"
#include "plan/rxm_pools.hpp"

namespace moor::agent {

struct Findings {
    std::vector<plan::ProviderEntry> offers;
    std::string error;  // libfabric cannot be used at all
    std::string remark; // which providers had to be left out
};

class ProberManager {
public:
    using Answer = std::function<void(const std::variant<rpc::EndpointsOpened, rpc::ProbeResult>&)>;

    // The probers get the environment and the limits of the rank that made that request.
    ProberManager(os::EventLoop& loop, Children& children, const rpc::Join& request, prober::ProbeId badge,
                  Rank job_size);
    ProberManager(const ProberManager&) = delete;

    void list_offers(std::function<void(const Findings&)> found);

    // `answer` gets an Opened with these seats, and after `probe` a Probed.
    void open(const rpc::OpenEndpoints& open, std::uint16_t port, std::vector<std::uint8_t> seats,
              Answer answer);
    void probe(const rpc::ProbeRequest& probe, const plan::Inventory& inventory);

    // Ends the prober, and so frees its memory. The next `open` starts another.
    void rest() { prober_.reset(); }

    // The one that its probers have.
    plan::LockLimit lock_limit() const;

private:
    void start_prober();
    void hear(const rpc::Frame& frame);
    void hear_loaded(prober::Loaded loaded);
    void mourn(plan::FailureMode ending, const std::string& detail);
    void list_one_by_one();
    void list_alone(const std::string& provider);
    void finish_listing();

    os::EventLoop& loop_;
    Children& children_;
    os::Environment environment_;
    prober::Load load_;
    std::unique_ptr<ProberProcess> prober_;

    std::function<void(const Findings&)> found_; // while it lists
    Findings findings_;
    std::vector<std::string> providers_;
    std::map<std::string, std::unique_ptr<ProberProcess>> listers_;

    Answer answer_;
    rpc::OpenEndpoints open_;
    std::vector<std::uint8_t> seats_;
    std::uint8_t lane_ = 0;
    std::uint16_t port_ = 0;
    bool is_opening_ = false;
    bool is_closing_ = false; // the prober may still hold the last wave's endpoints
};

} // namespace moor::agent
