#include "dpm/port_name.hpp"
#include "testsuite/unit/unit.hpp"

#include <fmt/core.h>

#include <random>

using namespace moor;

namespace {

dpm::PortName sample_port_name(int addresses)
{
    dpm::PortName name = {0xff, {1, ~std::uint64_t{0}, 3, 4}, 12000};
    for (int index = 0; index < addresses; index++) {
        name.addresses.push_back(*IpAddress::parse(index == 1 ? "fd00::1" : fmt::format("10.2.0.{}", index)));
    }
    return name;
}

} // namespace

TEST(a_port_name_reads_back_as_it_was_and_leaves_out_the_addresses_that_do_not_fit)
{
    for (const int addresses : {0, 2, 40}) {
        const dpm::PortName name = sample_port_name(addresses);
        const auto read = dpm::PortName::parse(" " + name.text() + "\r\n");
        EXPECT(name.text().size() <= dpm::PortName::longest);
        EXPECT(read && read->text() == name.text() && read->password == name.password && read->port == 12000);
        EXPECT((std::ssize(read->addresses) == addresses) == (addresses < 40));
    }
}

TEST(a_mistyped_port_name_is_refused_or_reads_as_some_valid_name)
{
    const std::string good = sample_port_name(2).text();
    for (const std::string& text : {std::string(), std::string("host:27"), good.substr(0, 85), good + "/n1",
                                    good.substr(0, 86) + "65536", good + std::string(300, '/')}) {
        EXPECT(!dpm::PortName::parse(text));
    }
    std::mt19937 random(1);
    for (int turn = 0; turn < 5000; turn++) {
        std::string text = good;
        text.replace(random() % text.size(), random() % 3, random() % 3, static_cast<char>(random()));
        if (const auto read = dpm::PortName::parse(text)) {
            const auto again = dpm::PortName::parse(read->text());
            EXPECT(again && again->text() == read->text());
        }
    }
}
