#include "mpi/fortran/sections.hpp"

#include "mpi/abi/mpich/request_hooks.hpp"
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
        start(/*is_in_hook=*/false);
    }

    void start(bool is_in_hook) { shape.copy(bytes.get(), MPII_SECTION_GATHER, is_in_hook); }

    void finish(bool is_in_hook) const
    {
        if (access == Access::write) {
            shape.copy(bytes.get(), MPII_SECTION_SCATTER, is_in_hook);
        }
    }

    Shape shape;
    Access access;
    std::unique_ptr<char[]> bytes;
};

namespace {

constexpr MPII_Request_hooks copy_hooks = {
    [](void* copy) { static_cast<Copy*>(copy)->start(/*is_in_hook=*/true); },
    [](void* copy) { static_cast<Copy*>(copy)->finish(/*is_in_hook=*/true); },
    [](void* copy) { delete static_cast<Copy*>(copy); },
};

} // namespace

Section::Section(const Descriptor& array, Access access) : address_(c_buffer(array.first_element))
{
    if (!is_contiguous(array)) {
        copy_ = new Copy(Shape(array), access);
        address_ = copy_->bytes.get();
    }
}

// An invalid count or datatype is left for the C call to report.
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
        copy_->finish(/*is_in_hook=*/false);
        delete copy_;
    }
}

void Section::attach_to_request(int code, const MPI_Request* request)
{
    if (copy_ != nullptr && code == MPI_SUCCESS &&
        MPII_Request_add_hooks(*request, &copy_hooks, copy_) != 0) {
        copy_ = nullptr;
    }
}

// No lock of ours is held over a call to the library, which may run the program's callbacks.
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
