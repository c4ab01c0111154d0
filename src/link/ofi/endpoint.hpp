// A libfabric RDM endpoint with its address vector and completion queue. Ranks and probers open it in the
// same way.
#pragma once

#include "link/ofi/domain.hpp"
#include "link/ofi/rxd_progress.hpp"
#include "link/ofi/wait_object.hpp"

#include <memory>
#include <optional>
#include <span>

namespace moor::link::ofi {

// Supports untagged and tagged messages. Every operation takes an fi_context2, and completes in `queue()` in
// the format FI_CQ_FORMAT_DATA.
class Endpoint {
public:
    // `peers` is how many addresses may be inserted. Throws a FabricError.
    Endpoint(std::shared_ptr<Domain> domain, std::size_t peers);
    Endpoint(const plan::Rail& rail, std::size_t peers) : Endpoint(std::make_shared<Domain>(rail), peers) {}
    ~Endpoint() { close(); }

    fid_ep* get() const { return endpoint_.get(); }
    fid_cq* queue() const { return queue_.get(); }
    const Domain& domain() const { return *domain_; }
    const fi_info& info() const { return domain_->info(); }

    bool has_multi_receive() const { return has_multi_receive_; } // with room for any packet
    plan::GpuPath gpu_path() const { return gpu_path_; }
    bool takes_gpu_memory() const
    {
        return gpu_path_ == plan::GpuPath::direct && !domain_->registry().refuses_gpus();
    }

    plan::FabricAddress address() const;
    fi_addr_t insert(const plan::FabricAddress& peer);

    // Registers Moor's own buffers. Throws a FabricError. With FI_REMOTE_READ or FI_REMOTE_WRITE in `access`,
    // the memory is exported until the registration is destroyed.
    Registration register_memory(std::span<const std::byte> memory, std::uint64_t access = FI_SEND | FI_RECV)
    {
        return domain_->registry().register_own(get(), memory, access);
    }

    // The same for the program's memory, which counts against Domain::pinnable. Fails beyond that, and for
    // memory that the driver cannot pin, such as some file mappings, and for a GPU's without direct access.
    std::optional<Registration> try_register(std::span<const std::byte> memory, std::uint64_t access,
                                             OptionalGpu gpu = {})
    {
        if (gpu && !takes_gpu_memory()) {
            return std::nullopt;
        }
        return domain_->registry().try_register(get(), memory, access, gpu);
    }

    // See Link::arm.
    std::optional<int> arm() { return wait_object_->arm(); }

    // Stops all traffic. Call it before freeing memory that operations still use. Afterwards registrations
    // may only be destroyed.
    void close();

    void check(long result, const char* call) const { domain_->check(result, call); }

private:
    bool enable_multi_receive();
    bool forbid_cuda_calls();

    std::shared_ptr<Domain> domain_;
    Owned<fid_av> address_vector_;
    Owned<fid_cq> queue_;
    std::optional<WaitObject> wait_object_;
    Owned<fid_ep> endpoint_;
    std::optional<RxdProgress> rxd_progress_;
    std::size_t inserted_ = 0;
    bool has_multi_receive_ = false;
    plan::GpuPath gpu_path_;
};

} // namespace moor::link::ofi
