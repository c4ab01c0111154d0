// Sets of CPUs, numbered as the kernel numbers them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace moor {

// The most CPUs that a node can have.
constexpr unsigned max_cpus = 65536;

class CpuSet {
public:
    static constexpr unsigned limit = max_cpus;

    static CpuSet of(const std::vector<unsigned>& list);

    // Parses "0-3,8".
    static std::optional<CpuSet> parse(std::string_view text);

    void add(unsigned cpu);
    bool empty() const { return words_.empty(); }
    int size() const;
    std::vector<unsigned> list() const;
    std::string text() const;

    friend CpuSet operator&(const CpuSet& one, const CpuSet& other);
    friend bool operator==(const CpuSet&, const CpuSet&) = default;

    void fields(auto& visit) { visit.all(words_); }

private:
    std::vector<std::uint64_t> words_; // a bitmap whose last word is never zero
};

} // namespace moor
