// Access to libibverbs. It is loaded only to open an RDMA device, because it loads a driver for every make of
// NIC.
#pragma once

#include <infiniband/verbs.h>

#include <map>
#include <memory>
#include <string>

namespace moor::os {

struct Verbs {
    decltype(ibv_get_device_list)* get_device_list;
    decltype(ibv_free_device_list)* free_device_list;
    decltype(ibv_open_device)* open_device;
    decltype(ibv_close_device)* close_device;
    decltype(ibv_query_device)* query_device;
    decltype(ibv_get_async_event)* get_async_event;
    decltype(ibv_ack_async_event)* ack_async_event;
};

// Throws an Error if the library is missing.
const Verbs& verbs();

struct CloseDevice {
    void operator()(ibv_context* context) const { verbs().close_device(context); }
};

using VerbsContext = std::unique_ptr<ibv_context, CloseDevice>;

// Throws an Error that says why the device cannot be opened.
VerbsContext open_device(const std::string& name);

// The attributes of the devices that this user can open, by name.
std::map<std::string, ibv_device_attr> query_devices();

} // namespace moor::os
