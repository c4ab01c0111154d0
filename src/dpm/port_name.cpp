#include "dpm/port_name.hpp"

#include "util/error.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <charconv>
#include <span>
#include <utility>

namespace moor::dpm {
namespace {

constexpr std::size_t digits_per_word = 16;

} // namespace

std::optional<PortName> PortName::parse(std::string_view text)
{
    text = trim(text);
    const std::vector<std::string> parts = split(lowercase(text.substr(0, longest)), "/");
    if (text.size() > longest || parts.size() < 3 || parts[0] != "moor" ||
        parts[1].size() != 5 * digits_per_word) {
        return std::nullopt;
    }
    PortName name;
    const char* digits = parts[1].data();
    for (std::uint64_t* word :
         {&name.id, &name.password[0], &name.password[1], &name.password[2], &name.password[3]}) {
        const char* start = std::exchange(digits, digits + digits_per_word);
        if (std::from_chars(start, digits, *word, 16).ptr != digits) {
            return std::nullopt;
        }
    }
    const std::int64_t port = parse_integer(parts[2]).value_or(-1);
    if (port < 0 || port > UINT16_MAX) {
        return std::nullopt;
    }
    name.port = static_cast<std::uint16_t>(port);
    for (const std::string& part : std::span(parts).subspan(3)) {
        const auto address = IpAddress::parse(part);
        if (!address) {
            return std::nullopt;
        }
        name.addresses.push_back(*address);
    }
    return name;
}

// The message leaves out the text, since a name that is only truncated still holds the password.
PortName PortName::parse_or_fail(std::string_view text)
{
    std::optional<PortName> name = parse(text);
    if (!name) {
        fail("port_name, of {} characters, is not one that Moor's MPI_Open_port has made\n"
             "  try: pass on the whole name, which starts with \"moor/\" and has no spaces",
             text.size());
    }
    return std::move(*name);
}

std::string PortName::text() const
{
    std::string text = fmt::format("moor/{:016x}{:016x}{:016x}{:016x}{:016x}/{}", id, password[0],
                                   password[1], password[2], password[3], port);
    for (const IpAddress& address : addresses) {
        if (const std::string part = "/" + address.host(); text.size() + part.size() <= longest) {
            text += part;
        }
    }
    return text;
}

std::string PortName::socket() const
{
    return fmt::format("moor/mpi-port/{:016x}", id);
}

} // namespace moor::dpm
