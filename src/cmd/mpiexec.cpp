// mpiexec, also called mpirun. src/launch/job.cpp is where to start reading.
#include "base/descriptor.hpp"
#include "base/error.hpp"
#include "base/log.hpp"
#include "launch/envoy.hpp"
#include "launch/job.hpp"
#include "launch/warden.hpp"

using namespace moor;

namespace {

constexpr int usage_status = 2;

} // namespace

int main(int count, char** words)
{
    int failure_status = usage_status;
    try {
        reserve_standard_streams();
        if (count == 2 && words[1] == std::string_view("--warden")) {
            launch::run_warden();
            return 0;
        }
        if (count == 2 && words[1] == std::string_view("--envoy")) {
            launch::run_envoy();
            return 0;
        }
        const boot::Environment environment = boot::own_environment();
        const launch::Options options = launch::read_options({words + 1, words + count}, environment);
        if (options.action == launch::Options::Action::show_help) {
            fmt::print("{}", launch::help_text());
        } else if (options.action == launch::Options::Action::show_version) {
            fmt::print("mpiexec (Moor MPI) {}\n", PACKAGE_VERSION);
        } else {
            launch::Layout layout = launch::lay_out(options, launch::look_around(options, environment));
            failure_status = 1;
            return launch::run_job(options, std::move(layout));
        }
    } catch (const std::exception& error) {
        report(error.what());
        return failure_status;
    }
    return 0;
}
