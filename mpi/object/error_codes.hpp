// Error classes and codes, both the standard's and the program's own, and their strings.
#pragma once

#include <exception>
#include <optional>
#include <string>
#include <string_view>

namespace moor::mpi {

// Makes a code of this class whose string is `text`. Only recent texts are kept: an old code keeps its
// class, and its string falls back to the class's. Anything but one of the standard's classes is returned
// as it is.
int record_error(int error_class, std::string_view text);

// Both return nothing for a number that is not an error code.
std::optional<int> class_of(int code);
std::optional<std::string> string_of(int code);

// The code of a Failure, and the nearest class for any other exception.
int class_of(const std::exception& error);

// "MPI_ERR_RANK" for a code of that class, and "error code N" for one of the program's.
std::string class_name(int code);

int add_error_class();
int add_error_code(int error_class);
void add_error_string(int code, std::string_view text);
void remove_error_class(int error_class);
void remove_error_code(int code);
void remove_error_string(int code);

// The value of the attribute MPI_LASTUSEDCODE. Its address never changes.
int& last_used_code();

} // namespace moor::mpi
