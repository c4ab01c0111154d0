// Every setting as a control variable, and every counter of the engine as a performance variable.
#include "engine/counters.hpp"
#include "mpi/call/tool/tool.hpp"
#include "mpi/generated/tool.hpp"
#include "util/settings.hpp"

#include <cmath>

namespace moor::mpi {
namespace {

using engine::Counter;
using settings::Setting;

constexpr const char* flag_items[] = {"off", "on"};
constexpr tool::Enumeration flag_enumeration = {"switch", flag_items};

struct Control {
    const Setting* setting;
    int count; // of elements in the tool's buffer
};

// A handle to a performance variable. A counter accumulates for each handle, between start and stop. A level
// always shows the engine's current value.
class PerformanceHandle {
public:
    explicit PerformanceHandle(const Counter& counter) : counter_(&counter) {}

    bool is_level() const { return counter_->kind == Counter::Kind::level; }

    void start() { run(true); }
    void stop() { run(false); }
    void reset() { set(0); }

    void read(void* buffer) const
    {
        const unsigned long long number = is_level() ? sample() : total();
        const double seconds = static_cast<double>(number) / 1e9;
        std::memcpy(buffer, is_time() ? static_cast<const void*>(&seconds) : &number, sizeof number);
    }

    void write(const void* buffer)
    {
        unsigned long long number = 0;
        double seconds = 0;
        std::memcpy(is_time() ? static_cast<void*>(&seconds) : &number, buffer, sizeof number);
        set(is_time() ? std::llround(seconds * 1e9) : number);
    }

private:
    bool is_time() const { return counter_->kind == Counter::Kind::time; }

    std::uint64_t sample() const
    {
        runtime::Runtime* runtime = runtime::Runtime::current();
        return runtime != nullptr ? counter_->read(runtime->engine()) : 0;
    }

    std::uint64_t total() const { return base_ + (is_running_ ? sample() : 0); }

    void set(std::uint64_t value)
    {
        if (is_level()) {
            reject(MPI_T_ERR_PVAR_NO_WRITE, "a level is read-only");
        }
        base_ = value - (is_running_ ? sample() : 0);
    }

    void run(bool is_running)
    {
        if (is_level()) {
            reject(MPI_T_ERR_PVAR_NO_STARTSTOP, "a level is continuous");
        }
        const std::uint64_t value = total();
        is_running_ = is_running;
        set(value);
    }

    const Counter* counter_;
    std::uint64_t base_ = 0;
    bool is_running_ = false;
};

using Controls = tool::Registry<MPI_T_cvar_handle, Control>;
using PerformanceHandles = tool::Registry<MPI_T_pvar_handle, PerformanceHandle>;
using PerformanceSessions = tool::Registry<MPI_T_pvar_session, PerformanceHandles, MPI_T_ERR_INVALID_SESSION>;

PerformanceHandles& meters_of(MPI_T_pvar_session session)
{
    return tool::lasting<PerformanceSessions>().at(session);
}

void operate_meters(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void (PerformanceHandle::*action)())
{
    if (handle != MPI_T_PVAR_ALL_HANDLES) {
        (meters_of(session).at(handle).*action)();
        return;
    }
    for (auto& [each, variable_handle] : meters_of(session).entries) {
        if (!variable_handle.is_level()) {
            (variable_handle.*action)();
        }
    }
}

int variable_class(const Counter& counter)
{
    if (counter.kind == Counter::Kind::level) {
        return MPI_T_PVAR_CLASS_LEVEL;
    }
    return counter.kind == Counter::Kind::time ? MPI_T_PVAR_CLASS_TIMER : MPI_T_PVAR_CLASS_COUNTER;
}

} // namespace

void tool::free_variable_handles()
{
    lasting<Controls>() = {};
    lasting<PerformanceSessions>() = {};
}

void call::t_cvar_get_num(int& number)
{
    number = static_cast<int>(settings::all().size());
}

void call::t_cvar_get_index(std::string_view name, int& index)
{
    index = tool::index_where(settings::all(), [&](const Setting* setting) { return setting->name == name; });
}

void call::t_cvar_get_info(int index, char* name, int* name_length, int* verbosity, MPI_Datatype* type,
                           MPI_T_enum* enumeration, char* help, int* help_length, int* binding, int* scope)
{
    const Setting& setting = *tool::at_index(settings::all(), index);
    tool::give_text(setting.name, name, name_length);
    tool::give_text(setting.help, help, help_length);
    tool::give(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    tool::give(type, setting.type == settings::Type::text ? MPI_CHAR : MPI_INT);
    tool::give(enumeration,
               setting.type == settings::Type::flag ? tool::handle_of(flag_enumeration) : MPI_T_ENUM_NULL);
    tool::give(binding, MPI_T_BIND_NO_OBJECT);

    // A tool that first asks after initialization can never write. The standard forbids changing the answer.
    static const int lasting_scope =
        runtime::Runtime::current() != nullptr ? MPI_T_SCOPE_READONLY : MPI_T_SCOPE_ALL_EQ;
    tool::give(scope, lasting_scope);
}

void call::t_cvar_handle_alloc(int index, void*, MPI_T_cvar_handle& handle, int& count)
{
    constexpr std::size_t usual_text_size = 512;

    const Setting& setting = *tool::at_index(settings::all(), index);
    count = 1;
    if (setting.type == settings::Type::text) {
        count = static_cast<int>(std::max(usual_text_size, settings::text(setting).size() + 1));
    }
    handle = tool::lasting<Controls>().add({&setting, count});
}

void call::t_cvar_handle_free(MPI_T_cvar_handle& handle)
{
    tool::lasting<Controls>().remove(handle);
    handle = MPI_T_CVAR_HANDLE_NULL;
}

void call::t_cvar_read(MPI_T_cvar_handle handle, void* buffer)
{
    const Control& control = tool::lasting<Controls>().at(handle);
    const Setting& setting = *control.setting;
    if (setting.type == settings::Type::text) {
        copy_text(settings::text(setting), static_cast<char*>(buffer), control.count);
    } else if (setting.type == settings::Type::flag) {
        *static_cast<int*>(buffer) = settings::flag(setting) ? 1 : 0;
    } else {
        *static_cast<int*>(buffer) = static_cast<int>(settings::integer(setting));
    }
}

void call::t_cvar_write(MPI_T_cvar_handle handle, const void* buffer)
{
    const Control& control = tool::lasting<Controls>().at(handle);
    const Setting& setting = *control.setting;
    if (runtime::Runtime::current() != nullptr) {
        reject(MPI_T_ERR_CVAR_SET_NEVER, "settings are read once, when MPI is first initialized");
    }

    if (setting.type == settings::Type::text) {
        const auto* text = static_cast<const char*>(buffer);
        if (strnlen(text, control.count) == static_cast<std::size_t>(control.count)) {
            reject(MPI_T_ERR_INVALID, "the text is too long");
        }
        settings::set(setting, text);
        return;
    }
    const int value = *static_cast<const int*>(buffer);
    if (value < 0 || (setting.type == settings::Type::flag && value > 1)) {
        reject(MPI_T_ERR_INVALID, "the value is out of range");
    }
    settings::set(setting, std::to_string(value));
}

void call::t_pvar_get_num(int& number)
{
    number = static_cast<int>(engine::counters().size());
}

void call::t_pvar_get_index(std::string_view name, int wanted_class, int& index)
{
    index = tool::index_where(engine::counters(), [&](const Counter& counter) {
        return counter.name == name && variable_class(counter) == wanted_class;
    });
}

void call::t_pvar_get_info(int index, char* name, int* name_length, int* verbosity, int* its_class,
                           MPI_Datatype* type, MPI_T_enum* enumeration, char* help, int* help_length,
                           int* binding, int* read_only, int* continuous, int* atomic)
{
    const Counter& counter = tool::at_index(engine::counters(), index);
    const int is_level = counter.kind == Counter::Kind::level ? 1 : 0;
    tool::give_text(counter.name, name, name_length);
    tool::give_text(counter.help, help, help_length);
    tool::give(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    tool::give(its_class, variable_class(counter));
    tool::give(type, counter.kind == Counter::Kind::time ? MPI_DOUBLE : MPI_UNSIGNED_LONG_LONG);
    tool::give(enumeration, MPI_T_ENUM_NULL);
    tool::give(binding, MPI_T_BIND_NO_OBJECT);
    tool::give(read_only, is_level);
    tool::give(continuous, is_level);
    tool::give(atomic, 1 - is_level);
}

void call::t_pvar_session_create(MPI_T_pvar_session& session)
{
    session = tool::lasting<PerformanceSessions>().add({});
}

void call::t_pvar_session_free(MPI_T_pvar_session& session)
{
    tool::lasting<PerformanceSessions>().remove(session);
    session = MPI_T_PVAR_SESSION_NULL;
}

void call::t_pvar_handle_alloc(MPI_T_pvar_session session, int index, void*, MPI_T_pvar_handle& handle,
                               int& count)
{
    handle = meters_of(session).add(PerformanceHandle(tool::at_index(engine::counters(), index)));
    count = 1;
}

void call::t_pvar_handle_free(MPI_T_pvar_session session, MPI_T_pvar_handle& handle)
{
    meters_of(session).remove(handle);
    handle = MPI_T_PVAR_HANDLE_NULL;
}

void call::t_pvar_start(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    operate_meters(session, handle, &PerformanceHandle::start);
}

void call::t_pvar_stop(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    operate_meters(session, handle, &PerformanceHandle::stop);
}

void call::t_pvar_reset(MPI_T_pvar_session session, MPI_T_pvar_handle handle)
{
    operate_meters(session, handle, &PerformanceHandle::reset);
}

void call::t_pvar_read(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void* buffer)
{
    meters_of(session).at(handle).read(buffer);
}

void call::t_pvar_readreset(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void* buffer)
{
    PerformanceHandle& variable_handle = meters_of(session).at(handle);
    variable_handle.read(buffer);
    variable_handle.reset();
}

void call::t_pvar_write(MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void* buffer)
{
    meters_of(session).at(handle).write(buffer);
}

} // namespace moor::mpi
