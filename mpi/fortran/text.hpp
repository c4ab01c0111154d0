// Fortran's strings, which are padded with blanks and have their lengths passed after the other arguments.
#pragma once

#include <mpi.h>

#include <deque>
#include <string>
#include <vector>

namespace moor::fortran {

// The standard also drops the leading blanks of info keys and values, and of what is spawned.
enum class Trim { end, both_ends };

class Text {
public:
    Text(const char* text, std::size_t length, Trim trim);
    ~Text();
    operator char*() { return text_.data(); }

private:
    std::string text_;
};

// The program's variable stays as it was unless the call writes a string.
class TextResult {
public:
    TextResult(char* variable, std::size_t length);
    ~TextResult();
    operator char*() { return text_; }

private:
    char* variable_;
    std::size_t length_;
    char text_[MPI_MAX_LIBRARY_VERSION_STRING]; // the longest that any call gives
};

// The room for a string and then its length. C counts a terminator in both.
class TextLength {
public:
    explicit TextLength(int* length);
    ~TextLength();
    operator int*() { return &terminated_; }

private:
    int* length_;
    int terminated_;
};

// The arrays of strings that a spawn takes. They are read only at the root, for others need not define them.
class Words {
public:
    Words(MPI_Comm comm, int root);
    ~Words();

    char** commands(const char* array, std::size_t length, int count);

    // A blank string ends a list of arguments. Of several commands, each has a row of the array.
    char** arguments(const char* array, std::size_t length);
    char*** arguments(const char* array, std::size_t length, int count);

private:
    char** row(const char* first, std::size_t length, std::size_t step);

    bool is_root_ = false;
    std::deque<Text> words_;
    std::deque<std::vector<char*>> lists_;
    std::vector<char**> rows_;
};

} // namespace moor::fortran
