// The health of a NIC port that is in use: its error counters, and its RDMA device's asynchronous events.
#pragma once

#include "os/libibverbs.hpp"
#include "plan/error_counters.hpp"
#include "plan/fault_table.hpp"
#include "plan/inventory.hpp"

namespace moor::survey {

// Reads the error counters of the RDMA port and then of the netdev. `root` is for a test's staged sysfs.
std::vector<plan::ErrorCounter> read_counters(const plan::Interface& interface, const std::string& root = "");

struct NicEvent {
    plan::FaultCode code;
    int port = 0; // 0 if it concerns the whole device
};

// The asynchronous events of one NIC port, which libfabric never reads. The kernel delivers device and port
// events to every process that has the device open. A queue's events go only to the queue's owner, and so do
// not appear here.
class NicEventQueue {
public:
    // Throws an Error if the device cannot be opened.
    explicit NicEventQueue(const plan::Device& device);

    // Readable when events are pending. After IBV_EVENT_DEVICE_FATAL it may stay readable forever.
    int descriptor() const;

    // Returns the pending events without blocking. Events of the device's other ports are dropped.
    std::vector<NicEvent> take();

private:
    os::VerbsContext context_;
    int port_;
};

} // namespace moor::survey
