#include "rpc/rank_env.hpp"

#include "testsuite/unit/unit.hpp"

#include <random>

using namespace moor;

namespace {

os::Environment exported(const rpc::RankEnv& rank_env)
{
    os::Environment environment;
    rank_env.export_variables(
        [&](const char* name, const std::string& value) { os::set_variable(environment, name, value); });
    return environment;
}

} // namespace

// Released plugins write this form, so the text must not change.
TEST(a_ticket_of_another_release_gives_the_rank_and_the_sites_policy)
{
    const auto rank_env = rpc::RankEnv::from({"MOOR_RANK_TICKET=protocol=77+rank=5+size=8+local=1.5+agent="
                                              "moor/agent/0a/1+site=deny%3dib%2a%2ceno1+"
                                              "site=fallback%3dno+later=1+explain=+no_in_addr_any=1+step=12."
                                              "0+has_pmix=1+application=0+universe=0"});
    EXPECT(rank_env && rank_env->protocol == 77 && rank_env->rank == 5 && rank_env->size == 8);
    EXPECT((rank_env->local_ranks == std::vector<Rank>{1, 5}));
    EXPECT(rank_env->socket == "moor/agent/0a/1" && rank_env->slurm_step == "12.0" && rank_env->has_pmix);

    const rpc::NetworkOptions& options = rank_env->network_options;
    EXPECT((options.plugstack_arguments == std::vector<std::string>{"deny=ib*,eno1", "fallback=no"}));
    EXPECT(options.explain == "" && !options.iface && options.listens_at_host_name);
}

TEST(any_text_comes_back_from_a_ticket_that_a_shell_would_leave_alone)
{
    std::mt19937 random(20);
    const auto any_text = [&] {
        std::string text(random() % 6, '\0');
        std::ranges::generate(text, [&] { return static_cast<char>(random() % 2 != 0 ? random() : '%'); });
        return text;
    };
    for (int count = 0; count < 1000; count++) {
        const rpc::RankEnv sent = {
            1, 2, "agent", {any_text(), std::nullopt, any_text(), {any_text(), any_text()}}, {1}};
        const os::Environment environment = exported(sent);
        const auto received = rpc::RankEnv::from(environment);
        EXPECT(received && encode(received->network_options) == encode(sent.network_options));
        EXPECT(os::get_variable(environment, rpc::RankEnv::variable)->find_first_of(" \n\"'$,;*\\") ==
               std::string::npos);
    }
}
