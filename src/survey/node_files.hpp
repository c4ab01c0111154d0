// A node's /sys, /proc and /dev, as the survey reads them: either this node's, or those in a snapshot.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace moor::survey {

// A file that is missing or unreadable is no error.
class NodeFiles {
public:
    // This node's files. `root` is empty outside tests.
    explicit NodeFiles(std::string root = "") : root_(std::move(root)) {}

    // The files that `lines` describe, and no others. It never touches the file system.
    static NodeFiles from_lines(const std::vector<std::string>& lines);

    // Up to a page of the file, without surrounding space.
    std::string read(const std::string& path);

    // The names in a folder, in version order.
    std::vector<std::string> list(const std::string& folder);

    // The last name in a symbolic link's target.
    std::string link_name(const std::string& path);

    // A folder's path with all symbolic links resolved.
    std::string real_path(const std::string& folder);

    // Whether this user may read and write the device file.
    bool can_open(const std::string& path);

    // All that the calls above have found, sorted. A line is "PATH = TEXT", or just "PATH" for a name that
    // was only listed. The text of a link is its `link_name`, and that of a device file that opens is "rw".
    std::vector<std::string> lines() const;

private:
    template <class Reader>
    std::string text_of(const std::string& path, Reader read_real);

    std::optional<std::string> root_; // none for a snapshot
    std::map<std::string, std::string> texts_;
};

} // namespace moor::survey
