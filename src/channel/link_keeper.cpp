#include "channel/link_keeper.hpp"

#include "channel/open_transfers.hpp"
#include "channel/rail_record.hpp"
#include "channel/rail_set.hpp"
#include "channel/signal.hpp"

namespace moor::channel {
namespace {

constexpr Duration open_retry_interval = std::chrono::seconds(2);

} // namespace

void LinkKeeper::start()
{
    const std::span<const RailInfo> infos = rails_.routes()->rails();
    states_[0].nic = infos[0].nic;
    for (std::size_t rail = 1; rail < infos.size(); rail++) {
        if (is_worth_keeping(rail) && !try_open(rail, {})) {
            states_[rail].number++;
        }
    }
}

std::uint32_t LinkKeeper::penalty_of(std::size_t rail, Instant now) const
{
    constexpr std::uint32_t by_advice[] = {penalty::none, RailOffer::unusable, penalty::advised_against,
                                           RailOffer::unusable};
    const std::uint32_t advised = by_advice[std::size_t(rails_.routes()->rails()[rail].advice)];
    return now < states_[rail].retry_at ? std::max(advised, penalty::cannot_open) : advised;
}

bool LinkKeeper::is_on_wrong_nic(std::size_t rail) const
{
    const RailInfo& info = rails_.routes()->rails()[rail];
    return rails_[rail] != nullptr && (info.nic != nic(rail) || info.advice == RailInfo::Advice::no_nic);
}

bool LinkKeeper::is_worth_keeping(std::size_t rail) const
{
    const RailInfo& info = rails_.routes()->rails()[rail];
    return info.is_active && info.advice == RailInfo::Advice::use;
}

bool LinkKeeper::try_open(std::size_t rail, Instant now)
{
    State& state = states_[rail];
    if (rails_[rail] == nullptr && penalty_of(rail, now) < penalty::cannot_open) {
        try {
            rails_.open(rail);
            state.nic = rails_.routes()->rails()[rail].nic;
            state.error.clear();
        } catch (const Error& error) {
            state.retry_at = now + open_retry_interval;
            state.error = error.what();
        }
    }
    return rails_[rail] != nullptr;
}

void LinkKeeper::retire(std::size_t rail, Instant now)
{
    retiring_ |= 1U << rail;
    states_[rail].retired_at = now;
}

void LinkKeeper::close(std::size_t rail, bool will_reopen)
{
    rails_.close(rail, will_reopen);
    retiring_ &= ~(1U << rail);
    states_[rail].number++;
    transfers_.on_closed(rail);
}

} // namespace moor::channel
