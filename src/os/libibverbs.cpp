#include "os/libibverbs.hpp"

#include "os/shared_library.hpp"
#include "os/sysfs.hpp"
#include "util/error.hpp"

namespace moor::os {
namespace {

Verbs load_verbs()
{
    const SharedLibrary file("libibverbs.so.1", "install rdma-core (package libibverbs1 or libibverbs)");
    Verbs calls = {};
    file.find(calls.get_device_list, "ibv_get_device_list");
    file.find(calls.free_device_list, "ibv_free_device_list");
    file.find(calls.open_device, "ibv_open_device");
    file.find(calls.close_device, "ibv_close_device");
    file.find(calls.query_device, "ibv_query_device");
    file.find(calls.get_async_event, "ibv_get_async_event");
    file.find(calls.ack_async_event, "ibv_ack_async_event");
    return calls;
}

} // namespace

const Verbs& verbs()
{
    static const Verbs loaded = load_verbs();
    return loaded;
}

VerbsContext open_device(const std::string& name)
{
    int count = 0;
    const std::unique_ptr<ibv_device*[], void (*)(ibv_device**)> devices(verbs().get_device_list(&count),
                                                                         verbs().free_device_list);
    for (int index = 0; devices && index < count; index++) {
        if (devices[index]->name == name) {
            VerbsContext context(verbs().open_device(devices[index]));
            if (!context) {
                fail_system("cannot open {}", name);
            }
            return context;
        }
    }
    fail("libibverbs does not list {}\n"
         "  try: install the card's user-space driver (package ibverbs-providers or libibverbs)",
         name);
}

std::map<std::string, ibv_device_attr> query_devices()
{
    std::map<std::string, ibv_device_attr> devices;
    for (const std::string& name : list_folder("/sys/class/infiniband")) {
        try {
            ibv_device_attr attributes = {};
            if (verbs().query_device(open_device(name).get(), &attributes) == 0) {
                devices[name] = attributes;
            }
        } catch (const Error&) { // libfabric cannot use it either, and the planner says why
        }
    }
    return devices;
}

} // namespace moor::os
