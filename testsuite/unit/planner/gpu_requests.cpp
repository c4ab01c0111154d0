// The warning about other MPIs' settings that ask for GPUs which Moor does not support.
#include "testsuite/unit/planner/machines.hpp"

using namespace moor;
using namespace moor::plan;

namespace {

// `vendor` is as os::other_gpu_vendor gives it.
Strings gpu_warnings(const Strings& environment, const std::string& vendor)
{
    return read_policy({{}, {}, {}, environment, {}, [&] { return vendor; }}).warnings;
}

} // namespace

TEST(a_setting_that_names_another_vendor_gets_a_warning_on_any_node)
{
    for (const auto& [setting, vendor] :
         {std::pair("MV2_USE_ROCM=1", "AMD"), std::pair("OMPI_MCA_accelerator=rocm", "AMD"),
          std::pair("OMPI_MCA_accelerator=null,ze", "Intel"),
          std::pair("I_MPI_OFFLOAD_MODE=level_zero", "Intel")}) {
        const Strings warnings = gpu_warnings({setting}, "");
        EXPECT(warnings.size() == 1);
        EXPECT_CONTAINS(warnings[0], fmt::format("ignoring {}: ", setting));
        EXPECT_CONTAINS(warnings[0], fmt::format("not on {} GPUs", vendor));
    }
}

TEST(a_switch_for_any_gpu_gets_a_warning_only_on_a_node_of_another_vendor)
{
    for (const char* setting : {"I_MPI_OFFLOAD=2", "MPICH_GPU_SUPPORT_ENABLED=1", "MPIR_CVAR_ENABLE_GPU=true",
                                "MVP_ENABLE_GPU=1"}) {
        EXPECT(gpu_warnings({setting}, "").empty());
        EXPECT_CONTAINS(gpu_warnings({setting}, "AMD").at(0), setting);
    }
}

TEST(a_setting_that_is_off_or_asks_for_cuda_gets_no_warning)
{
    for (const char* setting :
         {"MV2_USE_ROCM=0", "MV2_USE_CUDA=1", "MPICH_GPU_SUPPORT_ENABLED=0",
          "MVP_ENABLE_GPU=", "OMPI_MCA_accelerator=cuda,rocm", "OMPI_MCA_accelerator=^ze,rocm"}) {
        EXPECT(gpu_warnings({setting}, "AMD").empty());
    }
    EXPECT(gpu_warnings({"I_MPI_OFFLOAD=1", "I_MPI_OFFLOAD_MODE=cuda"}, "Intel").empty());
    EXPECT(gpu_warnings({"I_MPI_OFFLOAD=0", "I_MPI_OFFLOAD_MODE=level_zero"}, "Intel").empty());
}

TEST(several_requests_for_gpus_share_one_warning)
{
    const Strings warnings = gpu_warnings({"MV2_USE_ROCM=1", "MVP_ENABLE_GPU=1"}, "AMD");
    EXPECT(warnings.size() == 1);
    EXPECT_TEXT(warnings[0],
                "ignoring MVP_ENABLE_GPU=1, MV2_USE_ROCM=1: "
                "Moor accepts buffers on NVIDIA GPUs, but not on AMD GPUs\n"
                "  a call that is given such a buffer may fail or crash\n"
                "  try: have the program copy its buffers to host memory, and unset the variables");
}
