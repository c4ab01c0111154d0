// libFuzzer's entry points. FUZZ_TARGET names the target, and its sample is put in the folder FUZZ_CORPUS.
// With no target, it lists them.
#include "testsuite/fuzz/samples.hpp"
#include "testsuite/fuzz/targets.hpp"

#include <cstdint>
#include <cstdlib>
#include <fstream>

namespace {

const moor::fuzz::Target* chosen_target = nullptr;

} // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*words*/)
{
    const char* name = std::getenv("FUZZ_TARGET");
    const char* corpus = std::getenv("FUZZ_CORPUS");
    for (const moor::fuzz::Target& target : moor::fuzz::targets()) {
        if (name == nullptr || corpus == nullptr) {
            std::puts(target.name);
        } else if (std::string_view(name) == target.name) {
            std::ofstream(std::string(corpus) + "/sample") << moor::fuzz::sample_for(name);
            chosen_target = &target;
            return 0;
        }
    }
    std::exit(name == nullptr ? 0 : 2);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size)
{
    moor::fuzz::feed(*chosen_target, {reinterpret_cast<const char*>(data), size});
    return 0;
}
// NOLINTEND(readability-identifier-naming)
