#include "util/cpu_set.hpp"

#include "util/hostlist.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <algorithm>
#include <bit>

namespace moor {
namespace {

constexpr unsigned word_bits = 64;

} // namespace

CpuSet CpuSet::of(const std::vector<unsigned>& list)
{
    CpuSet cpus;
    for (const unsigned cpu : list) {
        cpus.add(cpu);
    }
    return cpus;
}

std::optional<CpuSet> CpuSet::parse(std::string_view text)
{
    CpuSet cpus;
    for (const std::string& range : split(text, ",")) {
        const auto dash = range.find('-');
        const auto first = parse_integer(range.substr(0, dash));
        const auto last = dash == std::string::npos ? first : parse_integer(range.substr(dash + 1));
        if (!first || !last || *first > *last || *last >= limit) {
            return std::nullopt;
        }
        for (auto cpu = *first; cpu <= *last; ++cpu) {
            cpus.add(cpu);
        }
    }
    return cpus;
}

void CpuSet::add(unsigned cpu)
{
    words_.resize(std::max<std::size_t>(words_.size(), cpu / word_bits + 1));
    words_[cpu / word_bits] |= std::uint64_t{1} << cpu % word_bits;
}

int CpuSet::size() const
{
    int count = 0;
    for (const std::uint64_t word : words_) {
        count += std::popcount(word);
    }
    return count;
}

std::vector<unsigned> CpuSet::list() const
{
    std::vector<unsigned> cpus;
    for (std::size_t index = 0; index < words_.size(); ++index) {
        for (std::uint64_t word = words_[index]; word != 0; word &= word - 1) {
            cpus.push_back(index * word_bits + std::countr_zero(word));
        }
    }
    return cpus;
}

std::string CpuSet::text() const
{
    const std::vector<unsigned> cpus = list();
    return fold_numbers(std::vector<int>(cpus.begin(), cpus.end()));
}

CpuSet operator&(const CpuSet& one, const CpuSet& other)
{
    CpuSet common;
    for (std::size_t index = 0; index < std::min(one.words_.size(), other.words_.size()); ++index) {
        if (const std::uint64_t word = one.words_[index] & other.words_[index]; word != 0) {
            common.words_.resize(index + 1);
            common.words_[index] = word;
        }
    }
    return common;
}

} // namespace moor
