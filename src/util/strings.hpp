// Joins, splits and lays out strings for messages.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace moor {

// "1 node" or "2 nodes".
std::string quantity(std::size_t count, std::string_view noun);

std::string join(std::span<const std::string> parts, std::string_view separator);

// Splits at any of the separators, trims the parts, and drops the empty ones.
std::vector<std::string> split(std::string_view text, std::string_view separators);

// Appends `item` unless it is empty or already there.
void add_once(std::vector<std::string>& list, const std::string& item);

// Formats rows of cells with aligned columns. Each line starts with a newline and two spaces.
std::string tabulate(const std::vector<std::vector<std::string>>& rows);

} // namespace moor
