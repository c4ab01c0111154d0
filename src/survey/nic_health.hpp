// How a port fares while it is in use: its error counters, and the asynchronous events of its RDMA device.
#pragma once

#include "os/libibverbs.hpp"
#include "plan/error_counters.hpp"
#include "plan/fault_table.hpp"
#include "plan/inventory.hpp"

namespace moor::survey {

// Those that tell of faults, of the RDMA port and then of the netdev. `root` is for a staged sysfs.
std::vector<plan::ErrorCounter> read_counters(const plan::Interface& interface, const std::string& root = "");

struct NicEvent {
    plan::FaultCode code;
    int port = 0; // 0 if it concerns the whole device
};

// libfabric never reads these. The kernel gives everyone who has the device open the events of the device
// and its ports; those of a queue go only to the queue's owner.
class NicEventQueue {
public:
    // Throws an Error if the device cannot be opened.
    explicit NicEventQueue(const plan::Device& device);

    // Readable when there is something to take. After IBV_EVENT_DEVICE_FATAL it may stay so for good.
    int descriptor() const;

    // Never waits. Leaves out the events of the device's other ports.
    std::vector<NicEvent> take();

private:
    os::VerbsContext context_;
    int port_;
};

} // namespace moor::survey
