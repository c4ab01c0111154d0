// Published names in a temporary folder.
#include "dpm/name_folder.hpp"

#include "testsuite/unit/unit.hpp"

#include <cstdlib>
#include <filesystem>

using namespace moor;

namespace {

struct TemporaryNames {
    static std::string make_folder()
    {
        std::string made = std::filesystem::temp_directory_path() / "moor-names-XXXXXX";
        EXPECT(mkdtemp(made.data()) != nullptr);
        return made;
    }

    ~TemporaryNames() { std::filesystem::remove_all(path); }

    long file_count() const { return std::distance(std::filesystem::directory_iterator(path), {}); }

    std::string path = make_folder();
    dpm::NameFolder names{path};
};

} // namespace

TEST(a_name_can_be_looked_up_until_it_is_unpublished)
{
    const TemporaryNames folder;
    folder.names.publish("ocean", "moor/1");
    EXPECT(dpm::NameFolder(folder.path).look_up("ocean") == "moor/1");
    folder.names.unpublish("ocean", "moor/1");
    EXPECT_CONTAINS(unit::error_of([&] { folder.names.look_up("ocean"); }), "cannot read");
    EXPECT(folder.file_count() == 0);
}

TEST(publishing_again_replaces_a_name_and_only_its_current_port_unpublishes_it)
{
    const TemporaryNames folder;
    folder.names.publish("ocean", "moor/1");
    folder.names.publish("ocean", "moor/2");
    EXPECT_CONTAINS(unit::error_of([&] { folder.names.unpublish("ocean", "moor/1"); }), "another port name");
    EXPECT(folder.names.look_up("ocean") == "moor/2" && folder.file_count() == 1);
}

TEST(each_service_has_a_file_of_its_own_inside_the_folder)
{
    const TemporaryNames folder;
    const std::string services[] = {"a/b", "a%2fb", "A/b", ".", "", "caf\xc3\xa9"};
    for (const std::string& service : services) {
        folder.names.publish(service, "port:" + service);
    }
    for (const std::string& service : services) {
        EXPECT(folder.names.look_up(service) == "port:" + service);
    }
    EXPECT(folder.file_count() == std::ssize(services));
}

TEST(only_its_owner_can_read_a_published_port_name)
{
    using std::filesystem::perms;
    const TemporaryNames folder;
    folder.names.publish("ocean", "moor/1");
    const perms granted = std::filesystem::status(folder.path + "/ocean.port").permissions();
    EXPECT((granted & (perms::group_all | perms::others_all)) == perms::none);
}

TEST(publishing_in_a_missing_folder_names_the_file)
{
    const TemporaryNames folder;
    const dpm::NameFolder missing(folder.path + "/missing");
    EXPECT_CONTAINS(unit::error_of([&] { missing.publish("ocean", "moor/1"); }), "/missing/ocean.port");
}
