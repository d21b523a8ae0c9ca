// Tiling structs that the host declares with macros. The kernel's build gets plain structs with the same fields.
#pragma once

#include <list>

#include "register/op_impl_registry.h"

namespace AscendC {
}

namespace optiling {

// The vendor's structs derive from this. Ours must keep the kernel's layout, so they convert to a view.
struct TilingDef {
    size_t GetDataSize() const { return size; }
    void SaveToBuffer(void* buffer, size_t capacity) const
    {
        npusim::Host("host.tiler.name_struct", name);
        std::memcpy(buffer, bytes, std::min(capacity, size));
    }

    const void* bytes;
    size_t size;
    const char* name;
};

} // namespace optiling

namespace npusim {

inline std::list<optiling::TilingDef> tilingViews;
inline bool describingTiling = false;

// An empty member beside each field, which tells Python of the field while a struct is made for that purpose.
template <class Struct, int counter>
struct FieldNote {
    FieldNote(const char* type, const char* name, size_t count)
    {
        if (describingTiling) {
            Host("host.tiler.declare_field", Struct::kNpusimName, type, name, count);
        }
    }
};

// After SetDataPtr, the vendor's struct writes through to that address. Ours is copied there when it goes, or else
// when the tiling function returns.
using TilingBytes = std::pair<const void*, size_t>;

inline auto& BoundTilings()
{
    static auto& targets = *new std::map<TilingBytes, std::pair<void*, const char*>>(); // outlives static structs
    return targets;
}

inline void Unbind(TilingBytes bytes)
{
    if (const auto bound = BoundTilings().extract(bytes)) {
        optiling::TilingDef{bytes.first, bytes.second, bound.mapped().second}.SaveToBuffer(bound.mapped().first,
                                                                                           bytes.second);
    }
}

template <class Struct>
bool RegisterTiling(const char* key, const char* name)
{
    describingTiling = true;
    delete new Struct();
    describingTiling = false;
    Host("host.tiler.register_struct", key, name, sizeof(Struct));
    return true;
}

} // namespace npusim

#define BEGIN_TILING_DATA_DEF(Name)                                                                             \
    struct alignas(8) Name {                                                                                    \
        using NpusimSelf = Name;                                                                                \
        static constexpr const char* kNpusimName = #Name;                                                       \
        size_t GetDataSize() const { return sizeof(*this); }                                                    \
        void SetDataPtr(void* data) { ::npusim::BoundTilings()[{this, sizeof(*this)}] = {data, kNpusimName}; }  \
        ~Name() { ::npusim::Unbind({this, sizeof(*this)}); }                                                    \
        void SaveToBuffer(void* buffer, size_t capacity) const                                                  \
        {                                                                                                       \
            ::optiling::TilingDef{this, sizeof(*this), kNpusimName}.SaveToBuffer(buffer, capacity);             \
        }                                                                                                       \
        operator ::optiling::TilingDef&() const                                                                 \
        {                                                                                                       \
            return ::npusim::tilingViews.emplace_back(::optiling::TilingDef{this, sizeof(*this), kNpusimName}); \
        }
#define END_TILING_DATA_DEF \
    }                       \
    ;

#define NPUSIM_FIELD_NOTE(type, name, count) \
    [[no_unique_address]] ::npusim::FieldNote<NpusimSelf, __COUNTER__> npusim_##name{#type, #name, count};
#define TILING_DATA_FIELD_DEF(type, name)            \
    type name##_ = {};                               \
    void set_##name(type value) { name##_ = value; } \
    type get_##name() const { return name##_; }      \
    NPUSIM_FIELD_NOTE(type, name, 0)
#define TILING_DATA_FIELD_DEF_ARR(type, count, name)                                        \
    type name##_[count] = {};                                                               \
    void set_##name(const type* values) { std::memmove(name##_, values, sizeof(name##_)); } \
    type* get_##name() { return name##_; }                                                  \
    NPUSIM_FIELD_NOTE(type, name, count)
#define TILING_DATA_FIELD_DEF_STRUCT(type, name) \
    type name = {};                              \
    NPUSIM_FIELD_NOTE(type, name, 0)

#define REGISTER_TILING_DATA_CLASS(key, Name) \
    [[maybe_unused]] static const bool npusim_tiling_##key##Name = ::npusim::RegisterTiling<Name>(#key, #Name);
