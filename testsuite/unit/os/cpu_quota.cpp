#include "os/cpu_quota.hpp"
#include "testsuite/unit/unit.hpp"

#include <cmath>
#include <filesystem>
#include <fstream>

using namespace moor;

TEST(the_cpu_quota_is_the_tightest_on_the_way_to_the_root)
{
    std::string root = std::filesystem::temp_directory_path() / "quota-XXXXXX";
    EXPECT(mkdtemp(root.data()) != nullptr);
    const auto write = [&](const std::string& name, const char* text) {
        std::filesystem::create_directories(std::filesystem::path(root + name).parent_path());
        std::ofstream(root + name) << text;
    };
    EXPECT(std::isinf(os::cpu_quota(root)));

    write("/proc/self/cgroup", "1:name=old:/x\n0::/job/step/task\n");
    write("/sys/fs/cgroup/job/step/task/cpu.max", "max 100000\n");
    write("/sys/fs/cgroup/job/step/cpu.max", "400000 100000\n");
    write("/sys/fs/cgroup/job/cpu.max", "150000 100000\n");
    const double quota = os::cpu_quota(root);
    std::filesystem::remove_all(root);
    EXPECT(quota == 1.5);
}
