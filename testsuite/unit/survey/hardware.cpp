// The survey of NICs that this machine lacks, simulated by a staged sysfs and by hwloc XML.
#include "os/affinity.hpp"
#include "planner/nic_assignment.hpp"
#include "survey/nic_health.hpp"
#include "survey/sources.hpp"
#include "survey/survey.hpp"
#include "testsuite/unit/survey/staged_root.hpp"

#include <fmt/core.h>

#include <filesystem>

using namespace moor;
using namespace moor::plan;
using namespace moor::planner;

namespace {

// Two sockets, each of two cores with two threads. The first half of the NICs are on the first socket.
std::string two_socket_xml(int nics)
{
    std::string sockets;
    for (int socket = 0; socket < 2; ++socket) {
        const unsigned memory = 1U << socket;
        std::string inside = xml_object("NUMANode", socket, 0xfU << 4 * socket, memory, "");
        for (int cpu = 4 * socket; cpu < 4 * socket + 4; cpu += 2) {
            inside += xml_object("Core", cpu / 2, 3U << cpu, memory,
                                 xml_object("PU", cpu, 1U << cpu, memory, "") +
                                     xml_object("PU", cpu + 1, 2U << cpu, memory, ""));
        }
        for (int nic = socket * nics / 2; nic < (socket + 1) * nics / 2; ++nic) {
            inside += fmt::format(
                R"(<object type="PCIDev" pci_busid="0000:{0:02x}:00.0" pci_type="0207 [15b3:101b] [15b3:0007] 00">)"
                R"(<object type="OSDev" name="mlx5_{0}" osdev_type="3"/></object>)",
                nic);
        }
        sockets += xml_object("Package", socket, 0xfU << 4 * socket, memory, inside);
    }
    return "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<topology version=\"2.0\">" +
           xml_object("Machine", 0, 0xff, 3, sockets) + "</topology>";
}

} // namespace

TEST(each_infiniband_port_is_joined_to_its_netdev_whatever_that_is_called)
{
    const StagedRoot stage;
    const std::string folder = stage.add_port("mlx4_0", 1, "mlx4_core", "InfiniBand");
    stage.add_port("mlx4_0", 2, "mlx4_core", "InfiniBand");
    stage.write(folder + "/device/net/fast/dev_port", "1");
    stage.write(folder + "/device/net/ibp3s0/dev_port", "0");
    stage.write(folder + "/ports/2/rate", "2.5 Gb/sec (1X SDR)");
    stage.write("/sys/class/net/eno1/speed", "-1");
    stage.write("/sys/class/net/eno2/speed", "25000");

    const auto found = stage.read({"eno1", "eno2", "ibp3s0", "fast"});
    EXPECT(found.size() == 4 && !found[0].device && found[0].speed == 0 && found[1].speed == 25'000);
    EXPECT(found[2].label() == "ibp3s0 (mlx4_0:1)" && found[2].speed == 200'000);
    EXPECT(found[3].label() == "fast (mlx4_0:2)" && found[3].speed == 2500);
    EXPECT(found[2].device->kind == Rdma::infiniband && found[2].device->driver == "mlx4_core");
    EXPECT(found[2].device->inaccessible_file.empty());
}

TEST(roce_follows_its_table_of_gids_to_a_bond_and_a_vlan)
{
    const StagedRoot stage;
    const std::string folder = stage.add_port("mlx5_bond_0", 1, "mlx5_core", "Ethernet");
    stage.write(folder + "/device/net/ens1f0/dev_port", "0");
    stage.write(folder + "/ports/1/gid_attrs/ndevs/0", "bond0");
    stage.write(folder + "/ports/1/gid_attrs/ndevs/4", "bond0.7");

    const auto found = stage.read({"ens1f0", "bond0", "bond0.7"});
    EXPECT(found.size() == 3 && !found[0].device);
    EXPECT(found[1].device->kind == Rdma::roce && found[2].label() == "bond0.7 (mlx5_bond_0:1)");
}

TEST(efa_omnipath_iwarp_and_slingshot_nics_are_told_apart)
{
    const StagedRoot stage;
    stage.add_port("hfi1_0", 1, "hfi1", "InfiniBand");
    stage.write(stage.add_port("iwp1s0", 1, "cxgb4", "Ethernet") + "/node_type", "4: RNIC");
    stage.add_port("rdmap0s6", 1, "efa", "Unknown");
    stage.write("/sys/class/cxi/cxi0/device/net/hsn0/dev_port", "0");

    const auto found = stage.read({"hsn0"});
    EXPECT(found.size() == 4 && found[0].label() == "hsn0 (cxi0:1)" &&
           found[0].device->kind == Rdma::slingshot);
    EXPECT(found[1].device->kind == Rdma::omnipath && found[2].device->kind == Rdma::iwarp);
    EXPECT(found[3].label() == "rdmap0s6" && found[3].device->kind == Rdma::efa);
}

TEST(an_infiniband_ports_state_overrides_its_netdevs)
{
    const StagedRoot stage;
    const std::string folder = stage.add_port("mlx5_0", 1, "mlx5_core", "InfiniBand");
    stage.write(folder + "/device/net/ib0/dev_port", "0");
    stage.write(folder + "/ports/1/state", "2: INIT");
    EXPECT(stage.read({"ib0"})[0].state == LinkState::unmanaged);
    stage.write(folder + "/ports/1/state", "1: DOWN");
    stage.write(folder + "/ports/1/phys_state", "2: Polling");
    EXPECT(stage.read({"ib0"})[0].state == LinkState::unplugged && stage.read({"ib0"})[0].speed == 0);
}

TEST(a_device_file_that_cannot_be_opened_is_named)
{
    const StagedRoot stage;
    stage.add_port("mlx5_0", 1, "mlx5_core", "InfiniBand");
    for (const std::string file : {"/dev/infiniband/rdma_cm", "/dev/infiniband/uverbs-mlx5_0"}) {
        std::filesystem::remove(stage.root() + file);
        EXPECT(stage.read({})[0].device->inaccessible_file == file);
    }
}

TEST(hwloc_puts_each_task_on_a_nic_of_its_own_socket_and_loads_all_nics_alike)
{
    const StagedRoot stage;
    for (const int nics : {2, 4, 8, 32}) {
        setenv("HWLOC_XMLFILE", stage.write("/machine.xml", two_socket_xml(nics)).c_str(), 1);
        std::vector<Interface> interfaces(nics);
        for (int nic = 0; nic < nics; ++nic) {
            interfaces[nic].device = Device{fmt::format("mlx5_{}", nic), 1, Rdma::efa, "", ""};
        }
        survey::NodeFiles files(stage.root());
        survey::read_locality(interfaces, files);
        EXPECT(interfaces.back().nearby_cpus == std::vector{*CpuSet::parse("4-7"), *CpuSet::parse("0-7")});

        std::vector<TaskBinding> tasks;
        std::vector<int> loads(nics);
        for (int task = 0; task < 64; ++task) {
            tasks.push_back(assign_nic(preferred_interfaces(interfaces, {}, 2), tasks,
                                       *CpuSet::parse(std::to_string(task % 8)), 64, false));
            const int nic = std::stoi(tasks.back().interface.substr(5));
            EXPECT((nic < nics / 2) == (task % 8 < 4));
            ++loads[nic];
        }
        EXPECT(loads == std::vector<int>(nics, 64 / nics));
    }
}

TEST(sysfs_gives_a_nics_numa_node_then_its_package_and_then_the_machine)
{
    const StagedRoot stage;
    stage.write("/sys/class/infiniband/mlx5_0/device/local_cpulist", "80-95,208-223");
    stage.write("/sys/class/net/eno1/device/local_cpulist", "0-255");
    stage.write("/sys/devices/system/cpu/cpu0/topology/core_siblings_list", "0-63,128-191");
    stage.write("/sys/devices/system/cpu/cpu80/topology/core_siblings_list", "64-127,192-255");
    stage.write("/sys/devices/system/cpu/online", "0-255");
    std::vector<Interface> interfaces(3);
    interfaces[0].device = Device{"mlx5_0", 1, Rdma::efa, "", ""};
    interfaces[1].name = "eno1";
    interfaces[2].name = "docker0";

    unsetenv("HWLOC_XMLFILE");
    survey::NodeFiles files(stage.root());
    survey::read_locality(interfaces, files);
    const CpuSet all = *CpuSet::parse("0-255");
    EXPECT(interfaces[0].nearby_cpus ==
           std::vector{*CpuSet::parse("80-95,208-223"), *CpuSet::parse("64-127,192-255"), all});
    EXPECT(interfaces[1].nearby_cpus == std::vector{all} && interfaces[2].nearby_cpus.empty());
}

TEST(the_cores_cover_each_of_this_processs_cpus_once)
{
    CpuSet covered;
    int count = 0;
    for (const CpuSet& core : survey::cpus_by_level(plan::TopologyLevel::core)) {
        count += core.size();
        std::ranges::for_each(core.list(), [&](unsigned cpu) { covered.add(cpu); });
    }
    EXPECT(count > 0 && count == covered.size() && covered == os::own_cpus());
}

TEST(a_wrong_provider_path_is_told_from_a_right_one)
{
    const StagedRoot stage;
    const auto hint_for = [](const std::string& path) { return survey::check_provider_path(path); };
    const std::string file = stage.write("/lib/libefa-fi.so", "");
    EXPECT(hint_for(stage.root() + "/lib").empty() && hint_for("").empty());
    EXPECT_CONTAINS(hint_for(file), "it must name the folder");
    EXPECT_CONTAINS(hint_for(stage.root()), "holds no provider");
    EXPECT_CONTAINS(hint_for(stage.root() + "/lib:" + stage.root() + "/nowhere"),
                    "/nowhere, which is not a folder");
}

TEST(the_error_counters_of_a_port_and_its_netdev_are_read_and_those_of_traffic_are_not)
{
    const StagedRoot stage;
    const std::string port = stage.add_port("mlx5_0", 1, "mlx5_core", "InfiniBand") + "/ports/1";
    stage.write(port + "/counters/symbol_error", "12");
    stage.write(port + "/counters/port_xmit_data", "99999");
    stage.write(port + "/counters/link_downed", "N/A (no PMA)");
    stage.write(port + "/hw_counters/local_ack_timeout_err", "7");
    stage.write("/sys/class/net/ib0/carrier_down_count", "1");
    const Interface interface = {.name = "ib0", .device = stage.read({}).at(0).device};
    EXPECT(describe_counters(survey::read_counters(interface, stage.root())) ==
           "symbol_error +12, local_ack_timeout_err +7, carrier_down_count +1");
}
