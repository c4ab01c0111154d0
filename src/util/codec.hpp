// The compact binary encoding of everything that the hub, agents and ranks exchange.
//
// A struct is made encodable by listing its fields. The names are for JSON; the binary form has only values.
//
//     void fields(auto& visit)
//     {
//         visit("name", name);
//         visit("ports", ports);
//     }
//
// A message that is never shown as JSON may write `visit.all(name, ports)`. A field is a bool, an integer, an
// enum, a duration, a string, another such struct, or a vector, array, optional or variant of those. After
// decoding, a struct's `check()` is called if it has one. An enum with a `names_of` is range-checked.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace moor {

using Encoded = std::vector<std::byte>;

// The first byte of every encoding. Raise it with any change to any struct's fields.
constexpr std::uint8_t encoding_version = 1;

template <class Enum>
concept NamedEnum = requires(Enum value)
{
    names_of(value);
};

template <NamedEnum Enum>
const char* name_of(Enum value)
{
    return names_of(value)[static_cast<std::size_t>(value)];
}

// A dictionary of an encoding's first few short strings. A repeated string is encoded as its index.
class RecentStrings {
public:
    static constexpr std::size_t capacity = 56;

    RecentStrings();

    void remember(std::string_view text);
    std::span<const std::string_view> all() const { return {strings_.data(), size_}; }

private:
    std::array<std::string_view, capacity> strings_;
    std::size_t size_ = 0;
};

class Writer {
public:
    // Appends to `output`.
    explicit Writer(Encoded& output);

    void operator()(const char* /*name*/, const auto& value) { put(value); }
    void all(const auto&... values) { (put(values), ...); }
    void raw(std::span<const std::byte> bytes);

private:
    void number(std::uint64_t value);
    void put(const std::string& text);
    void put(const Encoded& bytes);

    template <class Value>
    void put(const Value& value)
    {
        if constexpr (std::is_enum_v<Value>) {
            put(static_cast<std::underlying_type_t<Value>>(value));
        } else if constexpr (std::is_unsigned_v<Value>) {
            number(value);
        } else if constexpr (std::is_integral_v<Value>) {
            const auto doubled = static_cast<std::uint64_t>(value) << 1;
            number(value < 0 ? ~doubled : doubled);
        } else {
            const_cast<Value&>(value).fields(*this); // `fields` serves both decoding and encoding
        }
    }

    template <class Number, class Unit>
    void put(const std::chrono::duration<Number, Unit>& duration)
    {
        put(duration.count());
    }

    template <class Value>
    void put(const std::vector<Value>& values)
    {
        number(values.size());
        for (const Value& value : values) {
            put(value);
        }
    }

    template <class Value, std::size_t size>
    void put(const std::array<Value, size>& values)
    {
        for (const Value& value : values) {
            put(value);
        }
    }

    template <class Value>
    void put(const std::optional<Value>& value)
    {
        number(value.has_value());
        if (value) {
            put(*value);
        }
    }

    template <class... Values>
    void put(const std::variant<Values...>& value)
    {
        number(value.index());
        std::visit([this](const auto& held) { this->put(held); }, value);
    }

    Encoded& output_;
    RecentStrings recent_;
};

// Throws an Error for input that is cut short, out of range, or of another version.
class Reader {
public:
    explicit Reader(std::span<const std::byte> input);

    void operator()(const char* /*name*/, auto& value) { get(value); }
    void all(auto&... values) { (get(values), ...); }
    void raw(std::span<std::byte> bytes);

    std::span<const std::byte> rest() const { return input_; }
    void finish() const;

private:
    std::uint64_t number(std::uint64_t max_value);
    std::span<const std::byte> take(std::size_t size);
    void get(std::string& text);
    void get(Encoded& bytes);

    template <class Value>
    void get(Value& value)
    {
        if constexpr (NamedEnum<Value>) {
            static_assert(std::is_unsigned_v<std::underlying_type_t<Value>>);
            value = static_cast<Value>(number(names_of(value).size() - 1));
        } else if constexpr (std::is_enum_v<Value>) {
            std::underlying_type_t<Value> underlying = {};
            get(underlying);
            value = static_cast<Value>(underlying);
        } else if constexpr (std::is_unsigned_v<Value>) {
            value = static_cast<Value>(number(std::numeric_limits<Value>::max()));
        } else if constexpr (std::is_integral_v<Value>) {
            const std::uint64_t folded = number(std::numeric_limits<std::make_unsigned_t<Value>>::max());
            value = static_cast<Value>(folded % 2 == 0 ? folded >> 1 : ~(folded >> 1));
        } else {
            value.fields(*this);
            if constexpr (requires { value.check(); }) {
                value.check();
            }
        }
    }

    template <class Number, class Unit>
    void get(std::chrono::duration<Number, Unit>& duration)
    {
        Number count = 0;
        get(count);
        duration = std::chrono::duration<Number, Unit>(count);
    }

    template <class Value>
    void get(std::vector<Value>& values)
    {
        constexpr std::uint64_t max_reserved = 64; // the count is untrusted
        std::uint64_t left = number(input_.size());
        values.clear();
        values.reserve(std::min(left, max_reserved));
        for (; left > 0; --left) {
            get(values.emplace_back());
        }
    }

    template <class Value, std::size_t size>
    void get(std::array<Value, size>& values)
    {
        for (Value& value : values) {
            get(value);
        }
    }

    template <class Value>
    void get(std::optional<Value>& value)
    {
        value.reset();
        if (number(1) == 1) {
            get(value.emplace());
        }
    }

    template <class... Values>
    void get(std::variant<Values...>& value)
    {
        const std::uint64_t wanted = number(sizeof...(Values) - 1);
        std::uint64_t index = 0;
        ((index++ == wanted ? get(value.template emplace<Values>()) : void()), ...);
    }

    std::span<const std::byte> input_;
    RecentStrings recent_;
};

template <class Value>
Encoded encode(const Value& value)
{
    Encoded output;
    Writer(output).all(value);
    return output;
}

template <class Value>
Value decode(std::span<const std::byte> input)
{
    Value value = {};
    Reader reader(input);
    reader.all(value);
    reader.finish();
    return value;
}

} // namespace moor
