// The tool interface's start and end, enumerations and categories.
#include "mpi/call/tool/tool.hpp"

#include "engine/counters.hpp"
#include "engine/lock.hpp"
#include "mpi/call/env/threads.hpp"
#include "mpi/generated/tool.hpp"
#include "util/settings.hpp"

#include <algorithm>
#include <numeric>

namespace moor::mpi {
namespace {

int tool_clients = 0;

using Enumerations = tool::Registry<MPI_T_enum, const tool::Enumeration*>;

// Control variables, performance variables and events have a category each, under one root category.
enum class Members { categories, control_variables, performance_variables, events };

struct Category {
    const char* name;
    const char* help;
    Members members;
};

constexpr Category categories[] = {
    {"moor", "All that Moor MPI offers to tools.", Members::categories},
    {"settings", "The MOOR_ environment variables. They can be written until MPI is first initialized.",
     Members::control_variables},
    {"messaging", "This rank's traffic, queues and waiting.", Members::performance_variables},
    {"diagnostics", "Events that help to find faults and slow datatypes.", Members::events},
};

int count_members(int category, Members members)
{
    if (tool::at_index<Category>(categories, category).members != members) {
        return 0;
    }
    const std::size_t counts[] = {std::size(categories) - 1, settings::all().size(),
                                  engine::counters().size(), tool::event_types().size()};
    return static_cast<int>(counts[static_cast<int>(members)]);
}

void list_members(int category, Members members, std::span<int> indices)
{
    indices = indices.first(std::min<std::size_t>(indices.size(), count_members(category, members)));
    std::iota(indices.begin(), indices.end(), members == Members::categories ? 1 : 0);
}

} // namespace

void tool::require_initialized()
{
    if (tool_clients == 0) {
        reject(MPI_T_ERR_NOT_INITIALIZED, "MPI_T_init_thread has not been called");
    }
}

int tool::error_code_of(const std::exception& error)
{
    const int code = class_of(error);
    if (code == MPI_ERR_NO_MEM) {
        return MPI_T_ERR_MEMORY;
    }
    return class_name(code).starts_with("MPI_T_") ? code : MPI_T_ERR_INVALID;
}

MPI_T_enum tool::handle_of(const Enumeration& enumeration)
{
    for (const auto& [handle, known] : lasting<Enumerations>().entries) {
        if (known == &enumeration) {
            return handle;
        }
    }
    return lasting<Enumerations>().add(&enumeration);
}

void tool::give_text(std::string_view text, char* to, int* length)
{
    if (length != nullptr) {
        *length = 1 + (to == nullptr || *length <= 0 ? static_cast<int>(text.size())
                                                     : copy_text(text, to, *length));
    }
}

// A tool's own threads may call in while the program's one thread is in MPI, so any level above
// MPI_THREAD_SINGLE switches the lock on.
void call::t_init_thread(int required, int& provided)
{
    if (required > MPI_THREAD_SINGLE) {
        engine::library_lock.enable();
    }
    provided = thread_level_for(required).value;
    tool_clients++;
}

void call::t_finalize()
{
    if (--tool_clients == 0) {
        tool::free_variable_handles();
        tool::lasting<tool::Registrations>() = {};
    }
}

void call::t_enum_get_info(MPI_T_enum handle, int* items, char* name, int* name_length)
{
    const tool::Enumeration& enumeration = *tool::lasting<Enumerations>().at(handle);
    tool::give(items, static_cast<int>(enumeration.items.size()));
    tool::give_text(enumeration.name, name, name_length);
}

void call::t_enum_get_item(MPI_T_enum handle, int index, int* value, char* name, int* name_length)
{
    tool::give_text(tool::at_index(tool::lasting<Enumerations>().at(handle)->items, index), name,
                    name_length);
    tool::give(value, index);
}

void call::t_category_get_num(int& number)
{
    number = std::size(categories);
}

void call::t_category_get_index(std::string_view name, int& index)
{
    index = tool::index_where<Category>(categories,
                                        [&](const Category& category) { return category.name == name; });
}

void call::t_category_get_info(int index, char* name, int* name_length, char* help, int* help_length,
                               int* control_variables, int* performance_variables, int* subcategories)
{
    const Category& category = tool::at_index<Category>(categories, index);
    tool::give_text(category.name, name, name_length);
    tool::give_text(category.help, help, help_length);
    tool::give(control_variables, count_members(index, Members::control_variables));
    tool::give(performance_variables, count_members(index, Members::performance_variables));
    tool::give(subcategories, count_members(index, Members::categories));
}

void call::t_category_get_num_events(int index, int& events)
{
    events = count_members(index, Members::events);
}

void call::t_category_get_cvars(int index, int, std::span<int> indices)
{
    list_members(index, Members::control_variables, indices);
}

void call::t_category_get_pvars(int index, int, std::span<int> indices)
{
    list_members(index, Members::performance_variables, indices);
}

void call::t_category_get_events(int index, int, std::span<int> indices)
{
    list_members(index, Members::events, indices);
}

void call::t_category_get_categories(int index, int, std::span<int> indices)
{
    list_members(index, Members::categories, indices);
}

// The tables are fixed when the library is built.
void call::t_category_changed(int& update)
{
    update = 0;
}

} // namespace moor::mpi
