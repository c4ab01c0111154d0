#include "client/pmix.hpp"

#include "os/host.hpp"
#include "os/shared_library.hpp"
#include "util/error.hpp"
#include "util/parse_values.hpp"
#include "util/strings.hpp"

#include <pmix.h>

#include <algorithm>

namespace moor::client {
namespace {

constexpr const char* hub_contact_key = "moor.hub_contact";

std::string from_environment(const char* name)
{
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

// Frees the kinds of value that Moor asks for. The library's own way to do so differs between releases.
struct FreeValue {
    void operator()(pmix_value_t* value) const
    {
        if (value->type == PMIX_STRING) {
            std::free(value->data.string);
        } else if (value->type == PMIX_BYTE_OBJECT) {
            std::free(value->data.bo.bytes);
        }
        std::free(value);
    }
};

using Value = std::unique_ptr<pmix_value_t, FreeValue>;

} // namespace

struct Pmix::Client {
    decltype(PMIx_Init)* init;
    decltype(PMIx_Finalize)* finalize;
    decltype(PMIx_Get)* get;
    decltype(PMIx_Put)* put;
    decltype(PMIx_Commit)* commit;
    decltype(PMIx_Fence)* fence;
    decltype(PMIx_Abort)* abort;
    decltype(PMIx_Error_string)* error_string;
    pmix_proc_t self = {};

    void check(pmix_status_t status, const char* call) const
    {
        if (status != PMIX_SUCCESS) {
            fail("{} failed on {}: {}\n  try: look in the launcher's log; with Slurm, that is slurmd's", call,
                 os::own_host_name(), error_string(status));
        }
    }

    Value fetch(pmix_rank_t rank, const char* key, pmix_data_type_t type) const
    {
        pmix_proc_t owner = self;
        owner.rank = rank;
        pmix_key_t padded = {}; // the prototype promises an array of full length
        std::string_view(key).copy(padded, PMIX_MAX_KEYLEN);
        pmix_value_t* fetched = nullptr;
        check(get(&owner, padded, nullptr, 0, &fetched), fmt::format("PMIx_Get of {}", key).c_str());
        Value value(fetched);
        if (value->type != type) {
            fail("the launcher's PMIx gives {} as type {}, not {}", key, value->type, type);
        }
        return value;
    }

    int number_or_zero(pmix_rank_t rank, const char* key) const
    {
        try {
            return fetch(rank, key, PMIX_UINT32)->data.uint32;
        } catch (const Error&) { // not every launcher provides the key
            return 0;
        }
    }
};

bool Pmix::is_offered()
{
    return !offered_namespace().empty() && !offered_rank().empty();
}

std::string Pmix::offered_namespace()
{
    return from_environment("PMIX_NAMESPACE");
}

std::string Pmix::offered_rank()
{
    return from_environment("PMIX_RANK");
}

Pmix::Pmix() : client_(std::make_unique<Client>())
{
    const os::SharedLibrary library("libpmix.so.2",
                                    "install libpmix2 (Debian, Ubuntu) or pmix (Fedora, RHEL) on every node");
    library.find(client_->init, "PMIx_Init");
    library.find(client_->finalize, "PMIx_Finalize");
    library.find(client_->get, "PMIx_Get");
    library.find(client_->put, "PMIx_Put");
    library.find(client_->commit, "PMIx_Commit");
    library.find(client_->fence, "PMIx_Fence");
    library.find(client_->abort, "PMIx_Abort");
    library.find(client_->error_string, "PMIx_Error_string");
    client_->check(client_->init(&client_->self, nullptr, 0), "PMIx_Init");
}

Pmix::~Pmix()
{
    client_->finalize(nullptr, 0);
}

Rank Pmix::rank() const
{
    return client_->self.rank;
}

Rank Pmix::size() const
{
    return client_->fetch(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32)->data.uint32;
}

std::vector<Rank> Pmix::local_ranks()
{
    const Value peers = client_->fetch(PMIX_RANK_WILDCARD, PMIX_LOCAL_PEERS, PMIX_STRING);
    std::vector<Rank> ranks;
    for (const std::string& word : split(peers->data.string, ",")) {
        const auto number = parse_integer(word);
        if (!number) {
            fail("the launcher's PMIx lists this node's ranks as '{}'", peers->data.string);
        }
        ranks.push_back(*number);
    }
    std::sort(ranks.begin(), ranks.end());
    return ranks;
}

int Pmix::application()
{
    return client_->number_or_zero(client_->self.rank, PMIX_APPNUM);
}

Rank Pmix::universe()
{
    return client_->number_or_zero(PMIX_RANK_WILDCARD, PMIX_UNIV_SIZE);
}

Encoded Pmix::broadcast(const Encoded& bytes)
{
    if (rank() == 0) {
        pmix_value_t value = {};
        value.type = PMIX_BYTE_OBJECT;
        value.data.bo = {const_cast<char*>(reinterpret_cast<const char*>(bytes.data())), bytes.size()};
        pmix_key_t key = {};
        std::string_view(hub_contact_key).copy(key, PMIX_MAX_KEYLEN);
        client_->check(client_->put(PMIX_GLOBAL, key, &value), "PMIx_Put");
    }
    client_->check(client_->commit(), "PMIx_Commit");

    pmix_info_t collect = {};
    std::string_view(PMIX_COLLECT_DATA).copy(collect.key, PMIX_MAX_KEYLEN);
    collect.value.type = PMIX_BOOL;
    collect.value.data.flag = true;
    client_->check(client_->fence(nullptr, 0, &collect, 1), "PMIx_Fence");

    const Value value = client_->fetch(0, hub_contact_key, PMIX_BYTE_OBJECT);
    const auto* first = reinterpret_cast<const std::byte*>(value->data.bo.bytes);
    return {first, first + value->data.bo.size};
}

void Pmix::abort(int status, bool /*last_resort*/)
{
    client_->abort(status, "", nullptr, 0);
}

} // namespace moor::client
