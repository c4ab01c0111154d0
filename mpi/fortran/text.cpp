#include "mpi/fortran/text.hpp"

#include "mpi/fortran/arguments.hpp"
#include "mpi/fortran/sentinels.hpp"

#include <algorithm>
#include <climits>
#include <cstring>

namespace moor::fortran {
namespace {

std::string_view trimmed(const char* text, std::size_t length, Trim trim)
{
    std::string_view rest(text, length);
    rest = rest.substr(0, rest.find_last_not_of(' ') + 1);
    return trim == Trim::end || rest.empty() ? rest : rest.substr(rest.find_first_not_of(' '));
}

// Programs pass either constant to either call.
bool is_no_arguments(const char* array)
{
    const void* address = canonical_address(array);
    return address == &text_block.argv_null || address == &text_block.argvs_null ||
           address == &f08_argv_null || address == &f08_argvs_null;
}

} // namespace

Text::Text(const char* text, std::size_t length, Trim trim) : text_(trimmed(text, length, trim)) {}

Text::~Text() = default;

TextResult::TextResult(char* variable, std::size_t length) : variable_(variable), length_(length)
{
    std::memset(text_, ' ', sizeof text_);
}

TextResult::~TextResult()
{
    const std::size_t written = strnlen(text_, sizeof text_);
    if (written < sizeof text_) {
        std::memset(variable_, ' ', length_);
        std::memcpy(variable_, text_, std::min(written, length_));
    }
}

TextLength::TextLength(int* length)
    : length_(length), terminated_(*length > 0 && *length < INT_MAX ? *length + 1 : *length)
{
}

TextLength::~TextLength()
{
    *length_ = terminated_ > 0 && terminated_ < INT_MAX ? terminated_ - 1 : *length_;
}

Words::Words(MPI_Comm comm, int root)
{
    int rank = 0;
    is_root_ = comm != MPI_COMM_NULL && PMPI_Comm_rank(comm, &rank) == MPI_SUCCESS && rank == root;
}

Words::~Words() = default;

char** Words::commands(const char* array, std::size_t length, int count)
{
    std::vector<char*>& list = lists_.emplace_back();
    for (int i = 0; is_root_ && i < count; i++) {
        list.push_back(words_.emplace_back(array + i * length, length, Trim::both_ends));
    }
    list.push_back(nullptr);
    return list.data();
}

char** Words::arguments(const char* array, std::size_t length)
{
    return is_root_ && !is_no_arguments(array) ? row(array, length, length) : MPI_ARGV_NULL;
}

char*** Words::arguments(const char* array, std::size_t length, int count)
{
    if (!is_root_ || is_no_arguments(array)) {
        return MPI_ARGVS_NULL;
    }
    for (int i = 0; i < count; i++) {
        rows_.push_back(row(array + i * length, length, count * length));
    }
    return rows_.data();
}

char** Words::row(const char* first, std::size_t length, std::size_t step)
{
    std::vector<char*>& list = lists_.emplace_back();
    for (const char* word = first; !trimmed(word, length, Trim::end).empty(); word += step) {
        list.push_back(words_.emplace_back(word, length, Trim::both_ends));
    }
    list.push_back(nullptr);
    return list.data();
}

} // namespace moor::fortran
