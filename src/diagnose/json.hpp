// Converts any struct that lists its fields (see util/codec.hpp) to JSON. This header is slow to compile.
#pragma once

#include "util/codec.hpp"

#include <nlohmann/json.hpp>

namespace moor::diagnose {

using Json = nlohmann::ordered_json;

template <class Value>
concept WrittenAsText = requires(Value value)
{
    Value::parse(value.text());
};

template <class Value, template <class...> class Template>
constexpr bool is_a = false;

template <template <class...> class Template, class... Arguments>
constexpr bool is_a<Template<Arguments...>, Template> = true;

template <class Value>
Json json_of(const Value& value)
{
    if constexpr (WrittenAsText<Value>) {
        return value.text();
    } else if constexpr (NamedEnum<Value>) {
        return name_of(value);
    } else if constexpr (is_a<Value, std::chrono::duration>) {
        return value.count();
    } else if constexpr (is_a<Value, std::optional>) {
        return value ? json_of(*value) : Json();
    } else if constexpr (is_a<Value, std::vector>) {
        Json array = Json::array();
        for (const auto& element : value) {
            array.push_back(json_of(element));
        }
        return array;
    } else if constexpr (std::is_scalar_v<Value> || std::is_same_v<Value, std::string>) {
        return value;
    } else {
        Json object = Json::object();
        auto visit = [&](const char* name, const auto& field) { object[name] = json_of(field); };
        const_cast<Value&>(value).fields(visit);
        return object;
    }
}

// Escapes everything but ASCII, so that no terminal interprets the output. Invalid UTF-8 is replaced.
inline std::string one_line(const Json& json)
{
    return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

} // namespace moor::diagnose
