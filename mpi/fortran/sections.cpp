#include "mpi/fortran/sections.hpp"

#include "mpi/fortran/arguments.hpp"

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

namespace moor::fortran {

// Even a buffer that is to be written starts as a copy, because the call may fill only part of it.
struct Copy {
    Copy(Shape section, Access use) : shape(std::move(section)), access(use), bytes(new char[shape.size()])
    {
        start();
        Watch::copies_in_use++;
    }

    ~Copy() { Watch::copies_in_use--; }

    void start()
    {
        shape.gather(bytes.get());
        is_active = true;
    }

    void finish()
    {
        if (std::exchange(is_active, false) && access == Access::write) {
            shape.scatter(bytes.get());
        }
    }

    Shape shape;
    Access access;
    std::unique_ptr<char[]> bytes;
    bool is_active = false;
};

namespace {

using CopyTable = std::multimap<MPI_Request, std::unique_ptr<Copy>>;

struct Followed {
    std::mutex mutex;
    CopyTable copies;
    std::vector<std::unique_ptr<char[]>> abandoned; // of operations whose requests were freed early
};

// Never destroyed, because programs call MPI from their own exit handlers.
Followed& followed()
{
    static auto* only = new Followed;
    return *only;
}

bool is_complete(MPI_Request request)
{
    int flag = 0;
    return PMPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE) != MPI_SUCCESS || flag != 0;
}

} // namespace

Section::Section(const Descriptor& array, Access access) : address_(c_buffer(array.first_element))
{
    if (!is_contiguous(array)) {
        copy_ = new Copy(Shape(array), access);
        address_ = copy_->bytes.get();
    }
}

// The C call judges a bad count or datatype.
Section::Section(const Descriptor& array, Access access, MPI_Count count, MPI_Datatype datatype)
    : address_(c_buffer(array.first_element)), count_(count), datatype_(datatype)
{
    if (is_contiguous(array) || count <= 0 || datatype == MPI_DATATYPE_NULL) {
        return;
    }
    const Shape shape(array);
    if (const MPI_Datatype whole = shape.describe(count, datatype); whole != MPI_DATATYPE_NULL) {
        count_ = 1;
        datatype_ = whole;
        is_described_ = true;
    } else {
        copy_ = new Copy(shape, access);
        address_ = copy_->bytes.get();
    }
}

Section::~Section()
{
    if (is_described_) {
        PMPI_Type_free(&datatype_);
    }
    if (copy_ != nullptr) {
        copy_->finish();
        delete copy_;
    }
}

// Operations that finish at once may all have the same request, so those must not be in the table.
void Section::follow(int code, const MPI_Request* request, bool is_persistent)
{
    if (copy_ != nullptr && code == MPI_SUCCESS && (is_persistent || !is_complete(*request))) {
        copy_->is_active = !is_persistent;
        const std::lock_guard lock(followed().mutex);
        followed().copies.emplace(*request, std::exchange(copy_, nullptr));
    }
}

// The copies leave the table for the call, because another thread may be given a handle that it frees.
struct Watch::Watched {
    std::vector<std::pair<const MPI_Request*, CopyTable::node_type>> copies;
};

void Watch::begin(Call call, const MPI_Request* requests, int count)
{
    watched_ = new Watched;
    {
        const std::lock_guard lock(followed().mutex);
        for (int i = 0; i < count; i++) {
            while (auto entry = followed().copies.extract(requests[i])) {
                watched_->copies.emplace_back(&requests[i], std::move(entry));
            }
        }
    }
    for (auto& [request, entry] : watched_->copies) {
        if (call == Call::start && !entry.mapped()->is_active) {
            entry.mapped()->start();
        } else if (call == Call::free && entry.mapped()->is_active && !is_complete(*request)) {
            // Nothing will tell when the operation ends, so its bytes have to stay.
            entry.mapped()->is_active = false;
            const std::lock_guard lock(followed().mutex);
            followed().abandoned.push_back(std::move(entry.mapped()->bytes));
        }
    }
}

void Watch::end()
{
    const std::unique_ptr<Watched> watched(watched_);
    for (auto& [request, entry] : watched->copies) {
        const bool is_gone = *request == MPI_REQUEST_NULL;
        if (entry.mapped()->is_active && (is_gone || is_complete(*request))) {
            entry.mapped()->finish();
        }
        if (!is_gone) {
            const std::lock_guard lock(followed().mutex);
            followed().copies.insert(std::move(entry));
        }
    }
}

// No lock of ours is held over a call to the library, whose callbacks come here with its own held.
int section_refusal(const char* call)
{
    static std::mutex mutex;
    static auto* codes = new std::map<std::string, int>;
    const std::string text =
        std::string("an array section has gaps that ") + call +
        " cannot step over\n  try: a contiguous array, with a derived datatype if need be";
    {
        const std::lock_guard lock(mutex);
        if (const auto known = codes->find(call); known != codes->end()) {
            return known->second;
        }
    }
    int code = MPI_ERR_BUFFER;
    PMPI_Add_error_code(MPI_ERR_BUFFER, &code);
    PMPI_Add_error_string(code, text.c_str());
    const std::lock_guard lock(mutex);
    return codes->try_emplace(call, code).first->second;
}

} // namespace moor::fortran
