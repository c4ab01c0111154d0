// Reads back what json.hpp writes. Unknown fields are skipped, and absent ones keep their values.
#pragma once

#include "diagnose/json.hpp"

#include <fmt/core.h>

#include <utility>

namespace moor::diagnose {

// All of these throw an Error that says what is wrong with the input, and where.

Json parse_json(std::string_view text);

// Refuses a document whose "version" is missing, or is above `latest`.
void check_json_version(const Json& document, int latest);

void require_json(bool holds, const std::string& where, const char* expected);

template <class Value>
void read_json(const Json& json, Value& value, const std::string& where)
{
    if constexpr (WrittenAsText<Value>) {
        require_json(json.is_string(), where, "a string");
        const auto& text = json.get_ref<const std::string&>();
        const auto parsed = text.empty() ? Value{} : Value::parse(text);
        require_json(parsed.has_value(), where, "well formed");
        value = *parsed;
    } else if constexpr (NamedEnum<Value>) {
        const auto names = names_of(value);
        const auto found = std::ranges::find_if(names, [&](const char* name) { return json == name; });
        require_json(found != names.end(), where, "a word that this release knows");
        value = static_cast<Value>(found - names.begin());
    } else if constexpr (std::is_enum_v<Value>) {
        std::underlying_type_t<Value> number = 0;
        read_json(json, number, where);
        value = static_cast<Value>(number);
    } else if constexpr (is_a<Value, std::chrono::duration>) {
        std::uint32_t count = 0;
        read_json(json, count, where);
        value = Value(count);
    } else if constexpr (is_a<Value, std::optional>) {
        if (!json.is_null()) {
            read_json(json, value.emplace(), where);
        }
    } else if constexpr (is_a<Value, std::vector>) {
        require_json(json.is_array(), where, "a list");
        for (std::size_t index = 0; index < json.size(); ++index) {
            read_json(json[index], value.emplace_back(), fmt::format("{}[{}]", where, index));
        }
    } else if constexpr (std::is_same_v<Value, bool>) {
        require_json(json.is_boolean(), where, "true or false");
        value = json.get<bool>();
    } else if constexpr (std::is_integral_v<Value>) {
        require_json(json.is_number_unsigned() && std::in_range<Value>(json.get<std::uint64_t>()), where,
                     "a whole number in range");
        value = json.get<Value>();
    } else if constexpr (std::is_same_v<Value, std::string>) {
        require_json(json.is_string(), where, "a string");
        value = json.get<std::string>();
    } else {
        require_json(json.is_object(), where, "an object");
        auto visit = [&](const char* name, auto& field) {
            if (const auto found = json.find(name); found != json.end()) {
                read_json(*found, field, where + "." + name);
            }
        };
        value.fields(visit);
        if constexpr (requires { value.check(); }) {
            value.check();
        }
    }
}

} // namespace moor::diagnose
