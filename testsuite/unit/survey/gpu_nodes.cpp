// The NICs that tasks get on nodes with GPUs, from a staged procfs and sysfs to the explanation.
#include "planner/gpu_locality.hpp"
#include "planner/nic_assignment.hpp"
#include "testsuite/unit/planner/machines.hpp"
#include "testsuite/unit/survey/staged_root.hpp"
#include "util/strings.hpp"

using namespace moor;
using namespace moor::plan;
using namespace moor::planner;

namespace {

// Two packages of two NUMA nodes, each with 8 CPUs. A device's `bridges` lead to it from its host bridge.
class GpuNode {
public:
    GpuNode()
    {
        unsetenv("HWLOC_XMLFILE");
        stage.write("/sys/devices/system/cpu/online", "0-31");
        for (int cpu = 0; cpu < 32; cpu += 8) {
            stage.write(fmt::format("/sys/devices/system/cpu/cpu{}/topology/core_siblings_list", cpu),
                        cpu < 16 ? "0-15" : "16-31");
        }
    }

    void add_gpu(int bus, int minor, const std::string& bridges, int numa_node, const char* excluded = "No")
    {
        const std::string address = fmt::format("0000:{:02x}:00.0", bus);
        add_function("/sys/bus/pci/devices/" + address, bridges + "/" + address, numa_node);
        stage.write("/proc/driver/nvidia/gpus/" + address + "/information",
                    fmt::format("Model: \t\t NVIDIA A100\nGPU UUID: \t GPU-aa{:02x}0000-1111\n"
                                "Bus Location: \t {}\nDevice Minor: \t {}\nGPU Excluded:\t {}",
                                bus, address, minor, excluded));
    }

    void add_nic(const std::string& bridges, int numa_node)
    {
        const std::size_t number = nics_.size();
        nics_.push_back(rdma_nic(fmt::format("ib{}", number), host_in(2, 1 + 10 * static_cast<int>(number)),
                                 fmt::format("mlx5_{}", number)));
        add_function(fmt::format("/sys/class/infiniband/mlx5_{}/device", number),
                     fmt::format("{}/0001:{:02x}:00.0", bridges, number), numa_node);
    }

    Inventory survey() const
    {
        survey::NodeFiles files(stage.root());
        Inventory inventory = {"n1", nics_, survey::read_gpus(files)};
        survey::read_locality(inventory.interfaces, files);
        survey::read_gpu_distances(inventory, files);
        return inventory;
    }

    StagedRoot stage;

private:
    void add_function(const std::string& link, const std::string& path, int numa_node) const
    {
        stage.write("/sys/devices/" + path + "/local_cpulist",
                    fmt::format("{}-{}", 8 * numa_node, 8 * numa_node + 7));
        std::filesystem::create_directories(std::filesystem::path(stage.root() + link).parent_path());
        std::filesystem::create_symlink(stage.root() + "/sys/devices/" + path, stage.root() + link);
    }

    std::vector<Interface> nics_;
};

// Each NUMA node has a switch, and below that two more, each with a GPU and a NIC. The minor numbers and the
// NICs' names are not in PCI order: GPU N is /dev/nvidia(N xor 2), and is beside ib(7 - N).
Inventory dgx()
{
    const auto switch_of = [](int gpu) {
        return fmt::format("pci0000:{0}0/0000:{0}0:01.1/0000:{0}1:00.0/0000:{0}2:0{1}.0/0000:{0}3:0{1}.0",
                           gpu / 2, gpu % 2);
    };
    constexpr int buses[] = {0x07, 0x0f, 0x48, 0x4c, 0x88, 0x8b, 0xc8, 0xcb};
    GpuNode node;
    for (int index = 0; index < 8; ++index) {
        node.add_gpu(buses[index], index ^ 2, switch_of(index) + "/0000:f0:00.0", index / 2);
        node.add_nic(switch_of(7 - index) + "/0000:f0:10.0", (7 - index) / 2);
    }
    return node.survey();
}

os::GpuAccess unconstrained(std::optional<std::string> visible_devices)
{
    return {{0, 1, 2, 3, 4, 5, 6, 7}, std::move(visible_devices)};
}

os::GpuAccess only_minor(int minor, std::optional<std::string> visible_devices)
{
    return {{minor}, std::move(visible_devices)};
}

struct GpuTask {
    os::GpuAccess access;
    const char* cpus = "0-31";
};

std::vector<TaskBinding> bind_tasks(const Inventory& node, const std::vector<GpuTask>& tasks)
{
    std::vector<TaskBinding> bound;
    bound.reserve(tasks.size());
    for (const GpuTask& task : tasks) {
        bound.push_back(assign_nic(preferred_interfaces(node.interfaces, {}, 2), bound,
                                   *CpuSet::parse(task.cpus), static_cast<int>(tasks.size()), false, 1,
                                   gpus_of_task(node.gpus, task.access)));
    }
    return bound;
}

std::string nics_of(const Inventory& node, const std::vector<GpuTask>& tasks)
{
    Strings names;
    for (const TaskBinding& task : bind_tasks(node, tasks)) {
        names.push_back(task.interface);
    }
    return join(names, " ");
}

std::vector<Enclosure> enclosures_of_first_gpu(const Inventory& node)
{
    std::vector<Enclosure> shared;
    for (const Interface& interface : node.interfaces) {
        shared.push_back(interface.distance_from_gpu(0).shared);
    }
    return shared;
}

} // namespace

TEST(a_task_gets_the_nic_on_its_gpus_innermost_switch_wherever_its_cpus_are)
{
    std::vector<GpuTask> tasks;
    for (const char* gpu : {"1", "0", "2", "3", "4", "5", "6", "7"}) {
        tasks.push_back({unconstrained(gpu), "0"});
    }
    EXPECT_TEXT(nics_of(dgx(), tasks), "ib6 ib7 ib5 ib4 ib3 ib2 ib1 ib0");
}

TEST(under_constraindevices_the_device_file_tells_which_gpu_is_number_0)
{
    EXPECT_TEXT(nics_of(dgx(), {{only_minor(0, "0")},
                                {only_minor(2, "0")},
                                {only_minor(5, "0")},
                                {only_minor(7, std::nullopt)}}),
                "ib5 ib7 ib0 ib2");
}

TEST(cuda_visible_devices_counts_in_pci_order_among_the_gpus_that_can_be_opened)
{
    const std::vector<Gpu> gpus = dgx().gpus;
    EXPECT(gpus_of_task(gpus, {{0, 1, 2, 3}, "0"}) == std::vector{0});
    EXPECT(gpus_of_task(gpus, {{0, 4, 6}, "2,1"}) == std::vector{4, 6});
    EXPECT(gpus_of_task(gpus, {{4}, "0,1,2,3"}) == std::vector{6});
    EXPECT(gpus_of_task(gpus, unconstrained("0,2,-1,1")) == std::vector{0, 2});
    for (const char* none : {"", "8", "NoDevFiles", "G"}) {
        EXPECT(gpus_of_task(gpus, unconstrained(none)).empty());
    }
}

TEST(a_gpu_may_be_named_by_its_uuid_or_by_a_mig_instance)
{
    const std::vector<Gpu> gpus = dgx().gpus;
    EXPECT(gpus_of_task(gpus, unconstrained("GPU-aa4c0000-1111,GPU-aac8")) == std::vector{3, 6});
    EXPECT(gpus_of_task(gpus, unconstrained("GPU-aa4")).empty());
    EXPECT(gpus_of_task(gpus, {{0}, "GPU-aa4c0000-1111"}).empty());
    EXPECT(gpus_of_task(gpus, unconstrained("MIG-GPU-aa880000-1111/3/0")) == std::vector{4});
    EXPECT(gpus_of_task(gpus, {{3}, "MIG-5c89852c-d268"}) == std::vector{1});
    EXPECT(gpus_of_task(gpus, unconstrained("MIG-5c89852c-d268")).size() == 8);
}

TEST(a_task_with_several_gpus_gets_the_one_of_their_nics_that_is_nearest_to_its_cpus)
{
    const os::GpuAccess access = unconstrained("0,1,6");
    EXPECT_TEXT(nics_of(dgx(), {{access, "0"}, {access, "1"}, {access, "8"}, {access, "16"}, {access, "24"}}),
                "ib6 ib7 ib6 ib1 ib1");
}

TEST(a_job_that_was_given_no_gpu_keeps_the_nics_of_its_cpus)
{
    GpuNode node;
    node.add_gpu(1, 0, "pci0000:00/0000:00:01.0", 0);
    node.add_nic("pci0000:00/0000:00:02.0", 0);
    node.add_nic("pci0000:80/0000:80:02.0", 2);
    const Inventory inventory = node.survey();
    EXPECT_TEXT(nics_of(inventory, {{unconstrained(std::nullopt), "16"}}), "ib1");
    EXPECT_TEXT(nics_of(inventory, {{unconstrained(""), "16"}}), "ib1");
    EXPECT_TEXT(nics_of(inventory, {{unconstrained("0"), "16"}}), "ib0");
}

// As on AWS's p4d and p5, where the hypervisor puts GPUs and NICs side by side.
TEST(the_tasks_of_gpus_that_are_equally_near_several_nics_are_spread_over_them)
{
    GpuNode node;
    for (int index = 0; index < 4; ++index) {
        const std::string bridge = fmt::format("pci0000:{}0", index / 2);
        node.add_gpu(index, index, bridge, index / 2);
        node.add_nic(bridge, index / 2);
    }
    std::vector<GpuTask> tasks;
    for (const char* gpu : {"3", "3", "2", "2", "0", "1"}) {
        tasks.push_back({unconstrained(gpu), "0"});
    }
    EXPECT_TEXT(nics_of(node.survey(), tasks), "ib2 ib3 ib2 ib3 ib0 ib1");
}

TEST(a_switch_is_nearer_than_a_host_bridge_a_numa_node_a_package_and_the_machine)
{
    GpuNode node;
    node.add_gpu(3, 0, "platform/pcie/pci0000:00/0000:00:01.0/0000:01:00.0/0000:02:00.0", 0);
    node.add_nic("pci0000:80/0000:80:01.0", 2);
    node.add_nic("pci0000:40/0000:40:01.0", 1);
    node.add_nic("platform/pcie/pci0000:20/0000:20:01.0", 0);
    node.add_nic("platform/pcie/pci0000:00/0000:00:02.0", 0);
    node.add_nic("platform/pcie/pci0000:00/0000:00:01.0/0000:01:00.0/0000:02:01.0", 0);
    Inventory inventory = node.survey();
    EXPECT(enclosures_of_first_gpu(inventory) == std::vector{Enclosure::machine, Enclosure::package,
                                                             Enclosure::numa_node, Enclosure::host_bridge,
                                                             Enclosure::pcie_switch});
    for (; !inventory.interfaces.empty(); inventory.interfaces.pop_back()) {
        EXPECT_TEXT(nics_of(inventory, {{unconstrained("0"), "16"}}), inventory.interfaces.back().name);
    }
}

TEST(a_stored_topology_overrides_sysfs_for_gpus_too)
{
    GpuNode node;
    node.add_gpu(0x83, 0, "pci0000:00", 0);
    node.add_nic("pci0000:00", 0);
    node.add_nic("pci0000:80", 2);
    const auto nic = [](int bus, int number) {
        return fmt::format(R"(<object type="PCIDev" pci_busid="0000:{:02x}:00.0" pci_type="0207 [15b3:101b] )"
                           R"([15b3:0007] 00"><object type="OSDev" name="mlx5_{}" osdev_type="3"/></object>)",
                           bus, number);
    };
    const std::string bridge =
        R"(<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[80-8f]">)"
        R"(<object type="PCIDev" pci_busid="0000:83:00.0" pci_type="0302 [10de:20b0] [10de:134f] a1"/>)" +
        nic(0x84, 1) + "</object>";
    const auto package = [](int index, const std::string& devices) {
        const unsigned set = 1U << index;
        return xml_object("Package", index, set, set,
                          xml_object("NUMANode", index, set, set, "") +
                              xml_object("PU", index, set, set, "") + devices);
    };
    const std::string xml = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<topology version=\"2.0\">" +
                            xml_object("Machine", 0, 3, 3, package(0, nic(1, 0)) + package(1, bridge)) +
                            "</topology>";
    setenv("HWLOC_XMLFILE", node.stage.write("/machine.xml", xml).c_str(), 1);
    EXPECT(enclosures_of_first_gpu(node.survey()) == std::vector{Enclosure::machine, Enclosure::host_bridge});
}

TEST(a_gpu_that_the_driver_excludes_has_no_index)
{
    GpuNode node;
    node.add_gpu(1, 0, "pci0000:00", 0, "Yes");
    node.add_gpu(2, 1, "pci0000:00", 0);
    const std::vector<Gpu> gpus = node.survey().gpus;
    EXPECT(gpus.size() == 1 && gpus[0].pci_address == "0000:02:00.0" && gpus[0].minor == 1);
}

TEST(a_process_reports_the_gpus_device_files_and_no_others)
{
    const StagedRoot stage;
    const os::Environment environment = {"CUDA_VISIBLE_DEVICES=1"};
    for (const std::string name : {"nvidia2", "nvidia10", "nvidia-uvm", "nvidia-nvswitch0", "nvme0"}) {
        stage.write("/dev/" + name, "");
    }
    std::filesystem::create_symlink("nowhere", stage.root() + "/dev/nvidia3");
    EXPECT(os::own_gpu_access(environment, stage.root()).minors.empty());
    stage.write("/dev/nvidiactl", "");
    const os::GpuAccess access = os::own_gpu_access(environment, stage.root());
    EXPECT(access.minors == std::vector{2, 10} && access.visible_devices == "1");
}

TEST(the_explanation_shows_each_nics_gpus_and_so_does_one_that_is_read_back)
{
    const Inventory node = dgx();
    Cluster cluster(2, [&](int k) {
        std::vector<Interface> two = {node.interfaces[0], node.interfaces[7]};
        two[0].addresses = rdma_nic("", host_in(2, k), "").addresses;
        two[1].addresses = rdma_nic("", host_in(2, 100 + k), "").addresses;
        return two;
    });
    cluster.sources.environment = {"MOOR_EXPLAIN=1"};
    Job job = cluster.job();
    job.nodes[0].tasks = {{{}, "", {}, {0, 1, 2}}, {{}, "", {}, {4}}};
    const NetworkChoice choice(job);
    const std::string text = diagnose::explain_text(choice);
    const Strings lines = split(text, "\n");
    EXPECT(lines[1].ends_with("CPUs  GPUs"));
    EXPECT(lines[2].find("ib0") != std::string::npos && lines[2].ends_with("  4 (same package)"));
    EXPECT(lines[3].starts_with("ib7") && lines[3].ends_with("  0 (same PCIe switch)"));

    const std::string json = diagnose::explain_json(choice);
    EXPECT_CONTAINS(json, R"("ranks":"0","cpus":"","gpus":[{"index":0,"shared":"PCIe switch"}])");
    EXPECT_TEXT(diagnose::explain_text(NetworkChoice(diagnose::read_report(json))), text);
}

TEST(a_node_is_another_vendors_only_if_it_has_their_gpu_and_none_of_nvidias)
{
    const StagedRoot stage;
    stage.write("/sys/class/drm/card0/device/vendor", "0x8086");
    EXPECT_TEXT(os::other_gpu_vendor(stage.root()), "");
    stage.write("/sys/class/drm/renderD128/device/vendor", "0x8086");
    EXPECT_TEXT(os::other_gpu_vendor(stage.root()), "Intel");
    stage.write("/sys/class/drm/renderD129/device/vendor", "0x1002");
    EXPECT_TEXT(os::other_gpu_vendor(stage.root()), "AMD");
    stage.write("/dev/nvidiactl", "");
    EXPECT_TEXT(os::other_gpu_vendor(stage.root()), "");
}
