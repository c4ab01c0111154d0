#include "agent/elf_program.hpp"

#include "util/strings.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <fstream>

namespace moor::agent {
namespace {

constexpr std::size_t max_dynamic_entries = 4096;
constexpr std::size_t max_string_length = 64 * 1024;

class ElfReader {
public:
    explicit ElfReader(const std::filesystem::path& path) : file_(path, std::ios::binary) {}

    // Returns nothing unless the file holds all `count` records.
    template <class Record>
    std::vector<Record> records(std::uint64_t offset, std::size_t count)
    {
        std::vector<Record> found(count);
        seek(offset);
        file_.read(reinterpret_cast<char*>(found.data()),
                   static_cast<std::streamsize>(count * sizeof(Record)));
        return file_ ? found : std::vector<Record>();
    }

    std::string text(std::uint64_t offset)
    {
        std::string found;
        seek(offset);
        for (char character = 0;
             found.size() < max_string_length && file_.get(character) && character != '\0';) {
            found += character;
        }
        return found;
    }

private:
    void seek(std::uint64_t offset)
    {
        file_.clear();
        file_.seekg(static_cast<std::streamoff>(offset));
    }

    std::ifstream file_;
};

std::vector<Elf64_Phdr> read_segments(ElfReader& file)
{
    const auto headers = file.records<Elf64_Ehdr>(0, 1);
    if (headers.empty() || std::memcmp(headers[0].e_ident, ELFMAG, SELFMAG) != 0 ||
        headers[0].e_ident[EI_CLASS] != ELFCLASS64) {
        return {};
    }
    return file.records<Elf64_Phdr>(headers[0].e_phoff, headers[0].e_phnum);
}

std::vector<std::string> expand_run_path(std::string_view list, const std::filesystem::path& program)
{
    std::error_code ignored;
    const std::string origin = std::filesystem::canonical(program, ignored).parent_path();
    std::vector<std::string> folders = split(list, ":");
    for (std::string& folder : folders) {
        for (const std::string_view token : {"$ORIGIN", "${ORIGIN}"}) {
            if (folder.starts_with(token)) {
                folder.replace(0, token.size(), origin);
            }
        }
    }
    return folders;
}

} // namespace

ElfProgram ElfProgram::read(const std::filesystem::path& path)
{
    ElfReader file(path);
    const std::vector<Elf64_Phdr> segments = read_segments(file);
    const auto dynamic = std::ranges::find(segments, Elf64_Word{PT_DYNAMIC}, &Elf64_Phdr::p_type);
    if (dynamic == segments.end()) {
        return {};
    }
    const auto entries = file.records<Elf64_Dyn>(
        dynamic->p_offset, std::min<std::size_t>(dynamic->p_filesz / sizeof(Elf64_Dyn), max_dynamic_entries));
    const auto find = [&](Elf64_Sxword tag) { return std::ranges::find(entries, tag, &Elf64_Dyn::d_tag); };

    // DT_STRTAB is a virtual address. The segment that contains it gives its offset in the file.
    const auto table = find(DT_STRTAB);
    const auto table_segment = std::ranges::find_if(segments, [&](const Elf64_Phdr& segment) {
        return table != entries.end() && segment.p_type == PT_LOAD &&
               table->d_un.d_ptr - segment.p_vaddr < segment.p_filesz;
    });
    if (table_segment == segments.end()) {
        return {};
    }
    const std::uint64_t table_offset = table_segment->p_offset + (table->d_un.d_ptr - table_segment->p_vaddr);

    ElfProgram program;
    for (const Elf64_Dyn& entry : entries) {
        if (entry.d_tag == DT_NEEDED) {
            program.libraries.push_back(file.text(table_offset + entry.d_un.d_val));
        }
    }
    program.has_rpath = find(DT_RUNPATH) == entries.end();
    if (const auto list = find(program.has_rpath ? DT_RPATH : DT_RUNPATH); list != entries.end()) {
        program.run_path = expand_run_path(file.text(table_offset + list->d_un.d_val), path);
    }
    return program;
}

} // namespace moor::agent
