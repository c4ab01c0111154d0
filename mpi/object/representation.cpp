#include "mpi/object/representation.hpp"

#include "datatype/construct.hpp"
#include "datatype/external32.hpp"
#include "datatype/host_copy.hpp"
#include "engine/lock.hpp"
#include "mpi/object/failure.hpp"
#include "mpi/object/type_contents.hpp"
#include "util/parse_values.hpp"

#include <list>
#include <map>

namespace moor::mpi {
namespace {

// The standard leaves "internal" to the library.
std::list<Representation>& representations()
{
    static auto* known = new std::list<Representation>{{"native"}, {"internal"}, {"external32", true}};
    return *known;
}

// The standard's names may be in any case.
const Representation* find_representation(std::string_view name)
{
    for (const Representation& known : representations()) {
        if (known.name == name || (known.extent == nullptr && known.name == lowercase(trim(name)))) {
            return &known;
        }
    }
    return nullptr;
}

Bytes stored_extent(const Representation& representation, Datatype& type)
{
    if (representation.is_external32) {
        return datatype::external_size(type.layout());
    }
    const ScopedHandle scoped(type);
    MPI_Aint extent = 0;
    const int code =
        engine::call_unlocked(representation.extent, scoped.handle(), &extent, representation.extra_state);
    if (code != MPI_SUCCESS) {
        reject(MPI_ERR_CONVERSION, "the extent function of '{}' returned {} for {}", representation.name,
               code, type.label());
    }
    if (extent <= 0) {
        reject(extent == MPI_UNDEFINED ? MPI_ERR_VALUE_TOO_LARGE : MPI_ERR_CONVERSION,
               "the extent function of '{}' gave {} for {}", representation.name, extent, type.label());
    }
    return extent;
}

// Computes a datatype's layout in the file. A constituent type that occurs many times is computed once.
class StoredLayouts {
public:
    explicit StoredLayouts(const Representation& representation) : representation_(representation) {}

    const datatype::Layout& of(Datatype& type)
    {
        Ref<const datatype::Layout>& layout = known_[&type];
        if (layout) {
            return *layout;
        }
        if (!type.is_permanent()) {
            layout = build_layout(type.contents(),
                                  [this](Datatype& part) -> const datatype::Layout& { return of(part); });
        } else if (type.layout().size() == 0) {
            layout = &type.layout();
        } else {
            layout = datatype::contiguous(layout_of(datatype::Element::byte),
                                          stored_extent(representation_, type));
        }
        return *layout;
    }

private:
    const Representation& representation_;
    std::map<const Datatype*, Ref<const datatype::Layout>> known_;
};

class ExternalConversion final : public io::Conversion {
public:
    ExternalConversion(const datatype::Period& period, io::Direction direction, const datatype::Buffer& items,
                       const datatype::Layout& layout)
        : Conversion(period.size, period.external_size),
          direction_(direction),
          items_(items),
          layout_(&layout)
    {
    }

    void convert(Count first_unit, Count units, std::byte* stored) override
    {
        datatype::convert_external(direction_ == io::Direction::write, items_, *layout_,
                                   first_unit * native_unit, units * native_unit, stored);
    }

private:
    io::Direction direction_;
    datatype::Buffer items_;
    Ref<const datatype::Layout> layout_;
};

// Takes the data of device memory through the host, in batches. A file's own reads and writes run without the
// library's lock, which a device needs.
class DeviceConversion final : public io::Conversion {
public:
    DeviceConversion(io::Direction direction, const datatype::Buffer& data)
        : Conversion(1, 1), direction_(direction), data_(data), layout_(data.layout)
    {
    }

    void convert(Count first_unit, Count units, std::byte* stored) override
    {
        if (direction_ == io::Direction::write) {
            datatype::pack(data_, first_unit, stored, units);
        } else {
            datatype::unpack(data_, first_unit, stored, units);
        }
    }

private:
    io::Direction direction_;
    datatype::Buffer data_;
    Ref<const datatype::Layout> layout_;
};

// Converts with the program's function, which always gets host memory. A unit is one item here, but the
// function counts basic elements.
class ProgramsConversion final : public io::Conversion {
public:
    ProgramsConversion(const Representation& representation, Representation::Converter function,
                       io::Direction direction, std::byte* origin, Count count, Datatype& type)
        : Conversion(type.layout().size(), representation.stored_layout(type)->size()),
          representation_(representation),
          function_(function),
          direction_(direction),
          origin_(origin),
          type_(&type),
          on_host_(type.layout(), origin, count),
          elements_(datatype::count_elements(type.layout(), native_unit).value_or(0))
    {
        on_host_.load();
    }

    void convert(Count first_unit, Count units, std::byte* stored) override
    {
        const Count count = units * elements_;
        if (function_.index() == 0 && !std::in_range<int>(count)) {
            reject(MPI_ERR_VALUE_TOO_LARGE,
                   "'{}' would have to convert {} values at once\n  try: MPI_Register_datarep_c",
                   representation_.name, count);
        }
        const ScopedHandle scoped(*type_);
        const auto call = [&](auto* function) {
            return engine::call_unlocked(function, on_host_.origin(), scoped.handle(), count, stored,
                                         first_unit * elements_, representation_.extra_state);
        };
        if (const int code = std::visit(call, function_); code != MPI_SUCCESS) {
            reject(MPI_ERR_CONVERSION, "a conversion function of '{}' returned {}", representation_.name,
                   code);
        }
        if (direction_ == io::Direction::read) {
            const datatype::Layout& layout = type_->layout();
            datatype::copy(layout.buffer(layout.item(origin_, first_unit), units),
                           layout.buffer(layout.item(on_host_.origin(), first_unit), units),
                           units * native_unit);
        }
    }

private:
    const Representation& representation_;
    Representation::Converter function_;
    io::Direction direction_;
    std::byte* origin_;
    Ref<Datatype> type_;
    datatype::HostCopy on_host_;
    Count elements_; // of one item
};

} // namespace

const Representation& Representation::named(std::string_view name)
{
    const Representation* found = find_representation(name);
    if (found == nullptr) {
        reject(MPI_ERR_UNSUPPORTED_DATAREP,
               "datarep is '{}'\n  try: native, external32, or MPI_Register_datarep first", name);
    }
    return *found;
}

void Representation::add(Representation representation)
{
    if (representation.name.empty() || representation.name.size() >= MPI_MAX_DATAREP_STRING) {
        reject(MPI_ERR_ARG, "datarep has {} characters, but must have from 1 to {}",
               representation.name.size(), MPI_MAX_DATAREP_STRING - 1);
    }
    if (find_representation(representation.name) != nullptr) {
        reject(MPI_ERR_DUP_DATAREP, "datarep is '{}', which is registered already", representation.name);
    }
    representations().push_back(std::move(representation));
}

Ref<const datatype::Layout> Representation::stored_layout(Datatype& type) const
{
    if (!is_external32 && extent == nullptr) {
        return &type.layout();
    }
    const Ref<Datatype> held(&type);
    return &StoredLayouts(*this).of(type);
}

std::unique_ptr<io::Conversion> Representation::conversion(io::Direction direction, std::byte* origin,
                                                           Count count, Datatype& type) const
{
    const datatype::Layout& layout = type.layout();
    if (count == 0 || layout.size() == 0) {
        return nullptr;
    }
    if (is_external32) {
        return std::make_unique<ExternalConversion>(datatype::external_period(layout), direction,
                                                    layout.buffer(origin, count), layout);
    }
    const Converter& function = direction == io::Direction::read ? read : write;
    if (std::visit([](auto* given) { return given == nullptr; }, function)) {
        const datatype::Buffer data = layout.buffer(origin, count);
        return datatype::has_device_memory(data) ? std::make_unique<DeviceConversion>(direction, data)
                                                 : nullptr;
    }
    const Ref<Datatype> held(&type); // across the extent function
    return std::make_unique<ProgramsConversion>(*this, function, direction, origin, count, type);
}

} // namespace moor::mpi
