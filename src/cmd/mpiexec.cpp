// mpiexec, also called mpirun. Start reading at src/mpiexec/job.cpp.
#include "mpiexec/job.hpp"
#include "mpiexec/option_table.hpp"
#include "mpiexec/proxy.hpp"
#include "mpiexec/remote_spawn.hpp"
#include "os/descriptor.hpp"
#include "util/error.hpp"
#include "util/log.hpp"

using namespace moor;

namespace {

constexpr int usage_status = 2;

} // namespace

int main(int argc, char** argv)
{
    int failure_status = usage_status;
    try {
        os::reserve_standard_streams();
        if (argc == 2 && argv[1] == std::string_view("--proxy")) {
            mpiexec::run_proxy();
            return 0;
        }
        if (argc == 2 && argv[1] == std::string_view("--remote-spawn")) {
            mpiexec::run_remote_spawn();
            return 0;
        }
        const os::Environment environment = os::own_environment();
        const mpiexec::Options options = mpiexec::read_options({argv + 1, argv + argc}, environment);
        if (options.action == mpiexec::Options::Action::show_help) {
            fmt::print("{}", mpiexec::help_text());
        } else if (options.action == mpiexec::Options::Action::show_version) {
            fmt::print("mpiexec (Moor MPI) {}\n", PACKAGE_VERSION);
        } else {
            mpiexec::Layout layout =
                mpiexec::lay_out(options, mpiexec::read_launch_context(options, environment));
            failure_status = 1;
            return mpiexec::run_job(options, std::move(layout));
        }
    } catch (const std::exception& error) {
        report(error.what());
        return failure_status;
    }
    return 0;
}
