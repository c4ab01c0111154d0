// The calls on events and their source. No hint has any effect on them.
#include "mpi/call/tool/tool.hpp"
#include "mpi/generated/tool.hpp"

namespace moor::mpi {
namespace {

using tool::Occurrence;
using tool::Occurrences;
using tool::Registration;
using tool::Registrations;

struct EventSource {
    const char* name;
    const char* help;
};

constexpr EventSource event_sources[] = {{"monotonic_clock", "This process, timed by CLOCK_MONOTONIC."}};

Registration& registration_of(MPI_T_event_registration handle, int safety = MPI_T_CB_REQUIRE_NONE)
{
    if (safety != MPI_T_CB_REQUIRE_NONE && safety != MPI_T_CB_REQUIRE_MPI_RESTRICTED &&
        safety != MPI_T_CB_REQUIRE_THREAD_SAFE && safety != MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE) {
        reject(MPI_T_ERR_INVALID, "cb_safety is {}, which is no level of safety", safety);
    }
    return *tool::lasting<Registrations>().at(handle);
}

const Occurrence& occurrence_of(MPI_T_event_instance instance)
{
    return tool::lasting<Occurrences>().at(instance);
}

void give_empty_info(MPI_Info* info)
{
    if (info != nullptr) {
        *info = publish(make_ref<Info>().get());
    }
}

} // namespace

void call::t_source_get_num(int& number)
{
    number = std::size(event_sources);
}

void call::t_source_get_info(int index, char* name, int* name_length, char* help, int* help_length,
                             MPI_T_source_order* ordering, MPI_Count* ticks_per_second, MPI_Count* max_ticks,
                             MPI_Info* info)
{
    const EventSource& source = tool::at_index<EventSource>(event_sources, index);
    tool::give_text(source.name, name, name_length);
    tool::give_text(source.help, help, help_length);
    tool::give(ordering, MPI_T_SOURCE_ORDERED);
    tool::give(ticks_per_second, std::nano::den);
    tool::give(max_ticks, INT64_MAX);
    give_empty_info(info);
}

void call::t_source_get_timestamp(int index, Count& timestamp)
{
    tool::at_index<EventSource>(event_sources, index);
    timestamp = tool::ticks_now();
}

void call::t_event_get_num(int& number)
{
    number = static_cast<int>(tool::event_types().size());
}

void call::t_event_get_index(std::string_view name, int& index)
{
    index = tool::index_where(tool::event_types(),
                              [&](const tool::EventType& type) { return type.name == name; });
}

void call::t_event_get_info(int index, char* name, int* name_length, int* verbosity, MPI_Datatype* types,
                            MPI_Aint* displacements, int* elements, MPI_T_enum* enumeration, MPI_Info* info,
                            char* help, int* help_length, int* binding)
{
    const tool::EventType& type = tool::at_index(tool::event_types(), index);
    const int size = static_cast<int>(type.elements.items.size());
    for (int i = 0; elements != nullptr && i < std::min(size, *elements); i++) {
        tool::give(types != nullptr ? types + i : nullptr, MPI_COUNT);
        tool::give(displacements != nullptr ? displacements + i : nullptr, i * sizeof(MPI_Count));
    }
    tool::give(elements, size);
    tool::give_text(type.name, name, name_length);
    tool::give_text(type.help, help, help_length);
    tool::give(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    tool::give(enumeration, tool::handle_of(type.elements));
    tool::give(binding, MPI_T_BIND_NO_OBJECT);
    give_empty_info(info);
}

void call::t_event_handle_alloc(int index, void*, Info*, MPI_T_event_registration& handle)
{
    tool::at_index(tool::event_types(), index);
    handle = tool::lasting<Registrations>().add(make_ref<Registration>(static_cast<tool::Event>(index)));
}

void call::t_event_handle_free(MPI_T_event_registration handle, void* user_data,
                               MPI_T_event_free_cb_function* on_free)
{
    tool::free_registration(handle, on_free, user_data);
}

void call::t_event_register_callback(MPI_T_event_registration handle, MPI_T_cb_safety safety, Info*,
                                     void* user_data, MPI_T_event_cb_function* function)
{
    Registration& registration = registration_of(handle, safety);
    if (function != nullptr) {
        registration.callbacks[safety] = {function, user_data};
    } else {
        registration.callbacks.erase(safety);
    }
}

void call::t_event_handle_set_info(MPI_T_event_registration handle, Info*)
{
    registration_of(handle);
}

void call::t_event_handle_get_info(MPI_T_event_registration handle, Ref<Info>& used)
{
    t_event_callback_get_info(handle, MPI_T_CB_REQUIRE_NONE, used);
}

void call::t_event_callback_set_info(MPI_T_event_registration handle, MPI_T_cb_safety safety, Info*)
{
    registration_of(handle, safety);
}

void call::t_event_callback_get_info(MPI_T_event_registration handle, MPI_T_cb_safety safety, Ref<Info>& used)
{
    registration_of(handle, safety);
    used = make_ref<Info>();
}

void call::t_event_set_dropped_handler(MPI_T_event_registration handle, MPI_T_event_dropped_cb_function*)
{
    registration_of(handle);
}

void call::t_event_read(MPI_T_event_instance instance, int index, void* buffer)
{
    std::memcpy(buffer, &tool::at_index<Count>(occurrence_of(instance).elements, index), sizeof(Count));
}

void call::t_event_copy(MPI_T_event_instance instance, void* buffer)
{
    const std::span<const Count> elements = occurrence_of(instance).elements;
    std::memcpy(buffer, elements.data(), elements.size_bytes());
}

void call::t_event_get_timestamp(MPI_T_event_instance instance, Count& timestamp)
{
    timestamp = occurrence_of(instance).timestamp;
}

void call::t_event_get_source(MPI_T_event_instance instance, int& source)
{
    occurrence_of(instance);
    source = 0;
}

} // namespace moor::mpi
