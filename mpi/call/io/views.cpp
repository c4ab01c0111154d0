// Views, representations, and the pointers into a view.
#include "coll/pending.hpp"
#include "mpi/generated/file.hpp"
#include "mpi/object/file.hpp"

namespace moor::mpi {
namespace {

Datatype& committed(const Deferred<Datatype>& argument)
{
    Datatype& type = argument.get();
    if (!type.is_committed()) {
        reject(MPI_ERR_TYPE, "{} is {}, which is not committed\n  try: MPI_Type_commit",
               argument.handle().name, type.label());
    }
    return type;
}

Bytes position_in_file(const io::View& view, Count offset)
{
    if (offset < 0 || (offset != 0 && offset >= view.capacity() / view.etype_size())) {
        reject(MPI_ERR_ARG, "offset is {}, which lies outside the view", offset);
    }
    return view.capacity() != 0 ? view.position_of(offset * view.etype_size()) : view.displacement();
}

Bytes displacement_for(File& fh, MPI_Offset disp)
{
    if ((disp == MPI_DISPLACEMENT_CURRENT) != ((fh.amode & MPI_MODE_SEQUENTIAL) != 0)) {
        reject(MPI_ERR_ARG,
               "disp must be MPI_DISPLACEMENT_CURRENT for a file with MPI_MODE_SEQUENTIAL, and only then");
    }
    if (disp == MPI_DISPLACEMENT_CURRENT) {
        return position_in_file(fh.core.view(), fh.core.shared_pointer().advance(0));
    }
    if (disp < 0) {
        reject(MPI_ERR_ARG, "disp is {}, which is negative", disp);
    }
    return disp;
}

Count sought(File& fh, Count current, MPI_Offset offset, int whence)
{
    fh.require_random_access();
    if (whence != MPI_SEEK_SET && whence != MPI_SEEK_CUR && whence != MPI_SEEK_END) {
        reject(MPI_ERR_ARG, "whence is {}, which is none of MPI_SEEK_SET, _CUR and _END", whence);
    }
    const Count start = whence == MPI_SEEK_SET ? 0 : whence == MPI_SEEK_CUR ? current : fh.core.end();
    Count result = 0;
    if (__builtin_add_overflow(start, offset, &result) || result < 0) {
        reject(MPI_ERR_ARG, "offset is {}, which leads from {} to outside the view", offset, start);
    }
    return result;
}

} // namespace

void call::file_set_view(File& fh, MPI_Offset disp, Deferred<Datatype> etype, Deferred<Datatype> filetype,
                         std::string_view datarep, Info* info)
{
    fh.set_hints(info);
    if ((fh.amode & MPI_MODE_SEQUENTIAL) != 0) {
        coll::run(fh.core.comm(), coll::barrier); // so that no rank is still moving the shared pointer
    }

    const Representation* representation = nullptr;
    io::View view;
    io::run_collectively(fh.core.comm(), [&] {
        representation = &Representation::named(datarep);
        const Bytes unit = representation->stored_layout(committed(etype))->size();
        if (unit == 0) {
            reject(MPI_ERR_TYPE, "etype is {}, which is empty", etype.get().label());
        }
        view = io::View(displacement_for(fh, disp), unit, *representation->stored_layout(committed(filetype)),
                        (fh.amode & MPI_MODE_RDONLY) == 0);
    });
    io::require_same(fh.core.comm(), "datarep",
                     static_cast<std::int64_t>(std::hash<std::string>()(representation->name)));

    fh.core.set_view(std::move(view));
    fh.etype = &etype.get();
    fh.filetype = &filetype.get();
    fh.representation = representation;
}

void call::file_get_view(File& fh, MPI_Offset& disp, Ref<Datatype>& etype, Ref<Datatype>& filetype,
                         char* datarep)
{
    disp = fh.core.view().displacement();
    etype = fh.etype;
    filetype = fh.filetype;
    copy_text(fh.representation->name, datarep, MPI_MAX_DATAREP_STRING);
}

void call::file_get_type_extent(File& fh, Datatype& datatype, Count& extent)
{
    extent = fh.representation->stored_layout(datatype)->extent();
}

void call::register_datarep(std::string_view datarep, MPI_Datarep_conversion_function* read,
                            MPI_Datarep_conversion_function* write, MPI_Datarep_extent_function* extent,
                            void* extra_state)
{
    Representation::add({std::string(datarep), false, extent, read, write, extra_state});
}

void call::register_datarep_c(std::string_view datarep, MPI_Datarep_conversion_function_c* read,
                              MPI_Datarep_conversion_function_c* write, MPI_Datarep_extent_function* extent,
                              void* extra_state)
{
    Representation::add({std::string(datarep), false, extent, read, write, extra_state});
}

void call::file_seek(File& fh, MPI_Offset offset, int whence)
{
    fh.core.individual_pointer() = sought(fh, fh.core.individual_pointer(), offset, whence);
}

void call::file_get_position(File& fh, MPI_Offset& offset)
{
    fh.require_random_access();
    offset = fh.core.individual_pointer();
}

void call::file_get_byte_offset(File& fh, MPI_Offset offset, MPI_Offset& disp)
{
    disp = position_in_file(fh.core.view(), offset);
}

void call::file_seek_shared(File& fh, MPI_Offset offset, int whence)
{
    io::require_same(fh.core.comm(), "offset", offset);
    io::require_same(fh.core.comm(), "whence", whence);
    io::run_collectively(fh.core.comm(), [&] {
        if (io::SharedPointer& pointer = fh.core.shared_pointer(); pointer.is_owner()) {
            pointer.set(sought(fh, pointer.advance(0), offset, whence));
        }
    });
}

void call::file_get_position_shared(File& fh, MPI_Offset& offset)
{
    offset = fh.core.shared_pointer().advance(0);
}

} // namespace moor::mpi
