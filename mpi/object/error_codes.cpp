#include "mpi/object/error_codes.hpp"

#include "io/fault.hpp"
#include "mpi/object/failure.hpp"
#include "rma/fault.hpp"
#include "util/unicode.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <map>

namespace moor::mpi {
namespace {

struct StandardClass {
    int value;
    const char* name;
    const char* meaning;
};

constexpr StandardClass standard_classes[] = {
#include "mpi/generated/error_classes.inc"
};

// A recorded code is its class in the low bits, below a serial number that is never 0.
// In the standard binary interface the MPI_T_ERR_ classes need more bits, but their low ones are no class.
constexpr int class_bits = 7;
constexpr int class_mask = (1 << class_bits) - 1;
constexpr int last_serial = (MPI_ERR_LASTCODE >> class_bits) - 1;

struct Recorded {
    int code = 0;
    std::string text;
};

// A class is its own `error_class`.
struct Added {
    int error_class = 0;
    std::optional<std::string> text;
};

struct ErrorRegistry {
    std::array<Recorded, 128> recent;
    int serial = 0;
    std::map<int, Added> added; // all above MPI_ERR_LASTCODE
    int last_added = MPI_ERR_LASTCODE;
};

ErrorRegistry& error_registry()
{
    static auto* const registry = new ErrorRegistry;
    return *registry;
}

const StandardClass* standard_class(int value)
{
    const auto* found = std::find_if(std::begin(standard_classes), std::end(standard_classes),
                                     [value](const StandardClass& each) { return each.value == value; });
    return found != std::end(standard_classes) ? found : nullptr;
}

const StandardClass* standard_class_of(int code)
{
    if (const StandardClass* itself = standard_class(code)) {
        return itself;
    }
    const bool is_possible = code > 0 && code <= MPI_ERR_LASTCODE && (code & class_mask) != MPI_SUCCESS;
    return is_possible ? standard_class(code & class_mask) : nullptr;
}

Added* find_added(int code)
{
    const auto found = error_registry().added.find(code);
    return found != error_registry().added.end() ? &found->second : nullptr;
}

Added& added(const char* argument, int code)
{
    Added* entry = find_added(code);
    if (entry == nullptr) {
        reject(MPI_ERR_ARG, "{} is {}, which this program has not added, or has removed", argument, code);
    }
    return *entry;
}

int next_added_code()
{
    if (error_registry().last_added == INT_MAX) {
        reject(MPI_ERR_OTHER, "every error code has been used");
    }
    return ++error_registry().last_added;
}

void remove_added(const char* argument, int code)
{
    if (added(argument, code).text) {
        reject(MPI_ERR_ARG, "{} is {}, which still has a string\n  try: MPI_Remove_error_string first",
               argument, code);
    }
    auto& all = error_registry().added;
    all.erase(code);
    last_used_code() = all.empty() ? MPI_ERR_LASTCODE : all.rbegin()->first;
}

int class_of_fault(rma::Fault::Kind kind)
{
    switch (kind) {
    case rma::Fault::Kind::range:
        return MPI_ERR_RMA_RANGE;
    case rma::Fault::Kind::epoch:
        return MPI_ERR_RMA_SYNC;
    case rma::Fault::Kind::sharing:
        return MPI_ERR_RMA_SHARED;
    case rma::Fault::Kind::attachment:
        return MPI_ERR_RMA_ATTACH;
    case rma::Fault::Kind::interrupted:
        return MPI_ERR_OTHER;
    default:
        return MPI_ERR_NO_MEM;
    }
}

int class_of_fault(io::Fault::Kind kind)
{
    using enum io::Fault::Kind;
    constexpr std::pair<io::Fault::Kind, int> classes[] = {
        {argument, MPI_ERR_ARG},        {not_same, MPI_ERR_NOT_SAME},  {denied, MPI_ERR_ACCESS},
        {bad_name, MPI_ERR_BAD_FILE},   {exists, MPI_ERR_FILE_EXISTS}, {missing, MPI_ERR_NO_SUCH_FILE},
        {in_use, MPI_ERR_FILE_IN_USE},  {no_space, MPI_ERR_NO_SPACE},  {quota, MPI_ERR_QUOTA},
        {read_only, MPI_ERR_READ_ONLY}, {general, MPI_ERR_IO},         {buffer, MPI_ERR_BUFFER},
    };
    const auto* found = std::ranges::find(classes, kind, &std::pair<io::Fault::Kind, int>::first);
    return found != std::end(classes) ? found->second : MPI_ERR_OTHER;
}

} // namespace

int record_error(int error_class, std::string_view text)
{
    // Programs compare a result with MPI_ERR_IN_STATUS itself.
    if (standard_class(error_class) == nullptr || error_class == MPI_SUCCESS ||
        error_class == MPI_ERR_IN_STATUS || error_class > class_mask) {
        return error_class;
    }
    ErrorRegistry& registry = error_registry();
    registry.serial = registry.serial % last_serial + 1;
    const int code = registry.serial << class_bits | error_class;
    registry.recent[registry.serial % registry.recent.size()] = {code, printable_message(text)};
    return code;
}

std::optional<int> class_of(int code)
{
    if (const StandardClass* standard = standard_class_of(code)) {
        return standard->value;
    }
    if (const Added* entry = find_added(code)) {
        return entry->error_class;
    }
    return std::nullopt;
}

std::optional<std::string> string_of(int code)
{
    if (const StandardClass* standard = standard_class_of(code)) {
        const auto& recent = error_registry().recent;
        const Recorded& recorded = recent[(code >> class_bits) % recent.size()];
        return code != standard->value && recorded.code == code ? recorded.text : standard->meaning;
    }
    if (const Added* entry = find_added(code)) {
        return entry->text.value_or("");
    }
    return std::nullopt;
}

int class_of(const std::exception& error)
{
    if (const auto* failure = dynamic_cast<const Failure*>(&error)) {
        return failure->code;
    }
    if (const auto* fault = dynamic_cast<const rma::Fault*>(&error)) {
        return class_of_fault(fault->kind);
    }
    if (const auto* fault = dynamic_cast<const io::Fault*>(&error)) {
        return class_of_fault(fault->kind);
    }
    const bool is_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr ||
                           dynamic_cast<const std::length_error*>(&error) != nullptr;
    return is_memory ? MPI_ERR_NO_MEM : MPI_ERR_OTHER;
}

std::string class_name(int code)
{
    const StandardClass* standard = standard_class_of(code);
    return standard != nullptr ? standard->name : fmt::format("error code {}", code);
}

int add_error_class()
{
    const int code = next_added_code();
    error_registry().added[code].error_class = code;
    return last_used_code() = code;
}

int add_error_code(int error_class)
{
    if (error_class == MPI_SUCCESS || class_of(error_class) != error_class) {
        reject(MPI_ERR_ARG, "errorclass is {}, which is not an error class", error_class);
    }
    const int code = next_added_code();
    error_registry().added[code].error_class = error_class;
    return last_used_code() = code;
}

void add_error_string(int code, std::string_view text)
{
    if (text.size() >= MPI_MAX_ERROR_STRING) {
        reject(MPI_ERR_ARG, "string has {} characters, and the limit is {}", text.size(),
               MPI_MAX_ERROR_STRING - 1);
    }
    added("errorcode", code).text = text;
}

void remove_error_class(int error_class)
{
    if (added("errorclass", error_class).error_class != error_class) {
        reject(MPI_ERR_ARG, "errorclass is {}, which is a code and not a class", error_class);
    }
    for (const auto& [code, entry] : error_registry().added) {
        if (entry.error_class == error_class && code != error_class) {
            reject(MPI_ERR_ARG,
                   "errorclass is {}, which still has the code {}\n  try: MPI_Remove_error_code first",
                   error_class, code);
        }
    }
    remove_added("errorclass", error_class);
}

void remove_error_code(int code)
{
    if (added("errorcode", code).error_class == code) {
        reject(MPI_ERR_ARG, "errorcode is {}, which is a class\n  try: MPI_Remove_error_class", code);
    }
    remove_added("errorcode", code);
}

void remove_error_string(int code)
{
    Added& entry = added("errorcode", code);
    if (!entry.text) {
        reject(MPI_ERR_ARG, "errorcode is {}, which has no string", code);
    }
    entry.text.reset();
}

int& last_used_code()
{
    static int code = MPI_ERR_LASTCODE;
    return code;
}

} // namespace moor::mpi
