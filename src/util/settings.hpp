// The table of MOOR_ settings, and their values in this process.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace moor::settings {

enum class Type { text, flag, integer };

// The ranks that must agree on a setting's value. MPI_Init ends a job in which they differ.
enum class Scope { rank, node, job };

struct Setting {
    const char* name; // of the environment variable
    Type type;
    const char* default_value;
    const char* help;
    Scope scope = Scope::rank;
};

inline constexpr Setting iface = {"MOOR_IFACE", Type::text, "",
                                  "The network interfaces that the job may use."};
inline constexpr Setting initial_errhandler = {
    "MOOR_INITIAL_ERRHANDLER", Type::text, "mpi_errors_are_fatal",
    "The error handler until the program sets one: mpi_errors_are_fatal, mpi_errors_abort or "
    "mpi_errors_return."};
inline constexpr Setting memory_alloc_kinds = {
    "MOOR_MEMORY_ALLOC_KINDS", Type::text, "",
    "The kinds of memory to request, as with the info key mpi_memory_alloc_kinds, such as cuda:device."};
inline constexpr Setting provider = {"MOOR_PROVIDER", Type::text, "",
                                     "The libfabric providers that the job may use."};
inline constexpr Setting explain = {"MOOR_EXPLAIN", Type::text, "off",
                                    "Print how the network was chosen: on, off or json."};
inline constexpr Setting ports = {"MOOR_PORTS", Type::text, "",
                                  "The range LO-HI of ports that the job may listen on."};
inline constexpr Setting fallback = {"MOOR_FALLBACK", Type::flag, "yes",
                                     "Take the next network if the best one does not work. No stops the job "
                                     "instead. Set it alike for all ranks.",
                                     Scope::job};
inline constexpr Setting reproducible = {
    "MOOR_REPRODUCIBLE", Type::flag, "off",
    "Make reductions give the same bits however the ranks are placed on nodes. Set it alike for all ranks.",
    Scope::job};
inline constexpr Setting shm = {"MOOR_SHM", Type::flag, "on",
                                "Use shared memory within a node. Off sends every message through libfabric. "
                                "Set it alike for all ranks of a node.",
                                Scope::node};
inline constexpr Setting single_copy = {
    "MOOR_SINGLE_COPY", Type::flag, "on",
    "Let a rank read large messages straight from a neighbour's memory, where the kernel allows it."};
inline constexpr Setting busy_wait = {
    "MOOR_BUSY_WAIT", Type::flag, "off",
    "Poll for as long as a call waits. Off lets a rank with its own CPU sleep after about a second."};
inline constexpr Setting async_progress = {
    "MOOR_ASYNC_PROGRESS", Type::flag, "off",
    "Advance nonblocking transfers and collectives in a thread, while the program computes."};
inline constexpr Setting provider_rma = {
    "MOOR_PROVIDER_RMA", Type::text, "auto",
    "Make puts and gets between nodes with the provider's own RMA: on, off, or auto for RDMA cards alone."};
inline constexpr Setting gpu_direct = {
    "MOOR_GPU_DIRECT", Type::flag, "on",
    "Let the NIC read and write large messages in GPU memory, where the provider can. Off copies them "
    "through host memory. Set it alike for all ranks.",
    Scope::job};
inline constexpr Setting unexpected_limit = {
    "MOOR_UNEXPECTED_LIMIT", Type::integer, "24",
    "MiB that a rank spends on messages that it has not asked for yet. Beyond that, senders wait."};
inline constexpr Setting late_report = {
    "MOOR_LATE_REPORT", Type::integer, "30",
    "Seconds after which a job names the ranks that have not called MPI_Init yet. It goes on waiting. "
    "0 turns the report off."};
inline constexpr Setting launch_timeout = {
    "MOOR_LAUNCH_TIMEOUT", Type::integer, "60",
    "Seconds for which mpiexec waits for the next of its hosts to answer. 0 waits without end."};
inline constexpr Setting link_timeout = {
    "MOOR_LINK_TIMEOUT", Type::integer, "20",
    "Seconds for which a network path that has worked may stay dead before the job is ended."};
inline constexpr Setting stall_report = {
    "MOOR_STALL_REPORT", Type::integer, "300",
    "Seconds for which all ranks must be blocked, with nothing moving, before the job reports who waits for "
    "whom. It goes on waiting. 0 turns the report off."};
inline constexpr Setting syslog = {
    "MOOR_SYSLOG", Type::text, "/dev/log",
    "The socket that gets the records for moorctl history, where the launcher runs. Off sends none."};
inline constexpr Setting plugin = {
    "MOOR_PLUGIN", Type::flag, "on",
    "Off makes srun start its step as if Moor's plugins, and so the site's policy, were not installed."};
inline constexpr Setting connect_timeout = {"MOOR_CONNECT_TIMEOUT", Type::integer, "180",
                                            "Seconds for which MPI_Comm_connect waits for an open port's job "
                                            "to accept. 0 waits for as long as it lives."};
inline constexpr Setting name_folder = {
    "MOOR_NAME_FOLDER", Type::text, "",
    "A folder through which separate jobs see the names that MPI_Publish_name has been given."};

std::span<const Setting* const> all();

// These return the environment's value, or else the default. An empty variable counts as unset. `flag` and
// `integer` throw an Error that names the setting if they cannot parse its value.
std::string text(const Setting& setting);
bool flag(const Setting& setting);
std::int64_t integer(const Setting& setting); // never negative

// Sets the environment variable, because a rank passes its settings to its agent as its environment.
void set(const Setting& setting, std::string_view value);

} // namespace moor::settings
