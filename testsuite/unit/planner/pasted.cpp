// Settings as people type and paste them: each means what the clean one does, or is refused with the cause.
#include "testsuite/unit/planner/machines.hpp"
#include "util/settings.hpp"
#include "util/strings.hpp"

using namespace moor;
using namespace moor::plan;

namespace {

Policy with_site_line(const std::string& line)
{
    return read_policy({{}, {}, {}, {}, split(line, " ")});
}

} // namespace

TEST(a_pasted_plugstack_line_means_what_the_clean_one_does)
{
    for (const char* line : {"deny=“ib0,eno1” ports=“100–200” fallback=‘no’",
                             "deny=ib0,\u00a0eno1\u00a0ports=100\u2011200\u202ffallback=no\u00a0",
                             "\ufeffdeny=ib\u200b0,eno1\u2060 ports=100\u2212200 fall\u00adback=no\r",
                             "deny＝ｉｂ０，eno1\u3000ports = 100-200 FALLBACK=No",
                             "deny=\"ib0 eno1\" ports=\"100 - 200\" 'fallback=no'",
                             "deny = « ib0, eno1 » ports=„100—200“ fallback=no",
                             "“deny=ib0 deny=eno1 ports=100-200 fallback=no”"}) {
        const Policy policy = with_site_line(line);
        ck_assert_msg(policy.errors.empty() && policy.warnings.empty(), "%s", line);
        ck_assert_msg((policy.deny.wanted == Strings{"ib0", "eno1"}), "%s", line);
        ck_assert_msg((policy.ports == PortRange{100, 200}) && !policy.fallback, "%s", line);
    }
}

TEST(pasted_options_and_variables_mean_what_the_clean_ones_do)
{
    const Policy policy = read_policy({"“ˆdocker0,\u00a0br\u2010a”",
                                       {},
                                       "‘JSON’",
                                       {"MOOR_PROVIDER=“tcp;ofi_rxm”\r", "MOOR_SHM=\"off\""},
                                       {}});
    EXPECT(policy.errors.empty() && policy.warnings.empty());
    EXPECT(policy.interfaces.excluded == Strings{"docker0", "br-a"});
    EXPECT(policy.providers.wanted == Strings{"tcp;ofi_rxm"});
    EXPECT(policy.explain == Explain::json && !policy.shared_memory);

    settings::set(settings::link_timeout, "“40”\u00a0");
    EXPECT(settings::integer(settings::link_timeout) == 40);
    settings::set(settings::link_timeout, "");
}

TEST(a_denial_that_could_match_nothing_is_refused_with_the_cause)
{
    for (const auto& [line, cause] :
         {std::pair("deny=\u0456b0", "the character U+0456"),
          {"deny=\x93ib0\x94", "deny=\\x93ib0\\x94 in plugstack.conf: it has the byte 0x93"},
          {"deny=ib0,iface=eno1", "the character '='"},
          {"deny=`ib0`", "the character '`'"},
          {"deny={ib0,ib1}", "the character '{'"},
          {"deny=vlan5@eno1", "the character '@'"},
          {"deny=ib[0,1]", "the [ in ib[0 is not closed"},
          {"deny=[ib0]", "[ib0] is not the name of an interface"},
          {"deny=ib0.", "ib0. is not the name of an interface"},
          {"deny=10.2.0.*", "10.2.0.* is not a subnet"},
          {"provider=^psm*", "the character '*'"}}) {
        EXPECT_CONTAINS(join(with_site_line(line).errors, ""), cause);
    }
}

TEST(a_denied_layer_may_have_its_short_name)
{
    EXPECT(match_policy("tcp;ofi_rxm", {}, with_site_line("deny=RXM").deny).verdict == Verdict::denied);
}

TEST(a_variable_whose_name_has_an_invisible_character_gets_a_warning)
{
    EXPECT(read_policy({{}, {}, {}, {"\ufeffMOOR_IFACE=ib0"}, {}}).warnings ==
           Strings{"ignoring \\ufeffMOOR_IFACE: did you mean MOOR_IFACE?"});
}
