// Hands a call to Python. Call("copies.copy_count", dst, src, n) is npusim.lowering.copies.copy_count(core, ...),
// and a name that starts with "ascendc." is found in npusim.ascendc.calls.
#pragma once

#include "npusim/bridge.h"
#include "npusim/types.h"

// No loop of the author's lies in these functions, and they would make most calls of the hook that watches loops.
#define NPUSIM_UNWATCHED_BEGIN \
    _Pragma("clang attribute push(__attribute__((no_sanitize(\"coverage\"))), apply_to = function)")
#define NPUSIM_UNWATCHED_END _Pragma("clang attribute pop")

NPUSIM_UNWATCHED_BEGIN
namespace npusim {

// What Python returned: a word for a number or an object, and one for each part of a tuple.
struct Answer {
    uint64_t words[kAnswerWords];

    template <class T>
    T As(int index = 0) const
    {
        if constexpr (kIsFloat<T>) {
            return static_cast<T>(__builtin_bit_cast(double, words[index]));
        } else {
            return (T)words[index];
        }
    }
};

// Each Put overload writes one Python value. The Packer lets overloads in later headers be found.
struct Packer {};

// An object that Python has returned and keeps for this core. The default one is None.
struct Handle {
    uint32_t number = 0;
};

template <class T>
struct Type {};

// Pass this for a field of a template's `config`. That may be a static inside a partial specialisation, and clang
// crashes on taking the address of one.
template <auto value>
constexpr auto kCopy = value;

template <class T>
struct List {
    const T* items;
    size_t count;
};
template <class T>
List(const T*, size_t) -> List<T>;

template <class T>
struct Keyword {
    const char* name;
    const T& value;
};
template <class T>
Keyword(const char*, const T&) -> Keyword<T>;

struct Bytes {
    const volatile void* start;
    size_t size;
};

// A device pointer, which arrives as a tensor. A bare offset is taken to lie in `memory`, such as "UB".
template <class T>
struct Pointer {
    T* address;
    const char* memory = nullptr;
};
template <class T>
Pointer(T*) -> Pointer<T>;
template <class T>
Pointer(T*, const char*) -> Pointer<T>;

inline void Put(Packer, decltype(nullptr)) { npusim_put(Kind::kNone, nullptr, 0, 0); }
inline void Put(Packer, const char* text) { npusim_put(Kind::kText, text, 0, 0); }
inline void Put(Packer, Handle handle) { npusim_put(Kind::kHandle, nullptr, handle.number, 0); }
inline void Put(Packer, Bytes bytes) { npusim_put(Kind::kBytes, nullptr, (uint64_t)bytes.start, bytes.size); }
inline void Put(Packer, AscendC::int4b_t value) { npusim_put(Kind::kSigned, "int4", (uint64_t)int(value), 0); }

template <class T, std::enable_if_t<std::is_integral_v<T> || kIsFloat<T>, int> = 0>
void Put(Packer, T value)
{
    if constexpr (kIsFloat<T>) {
        npusim_put(Kind::kFloat, kTypeName<T>, __builtin_bit_cast(uint64_t, static_cast<double>(value)), 0);
    } else {
        constexpr Kind kind = kIsOneOf<T, bool> ? Kind::kBool : std::is_signed_v<T> ? Kind::kSigned : Kind::kUnsigned;
        npusim_put(kind, kTypeName<T>, static_cast<uint64_t>(value), 0);
    }
}

template <class T>
void Put(Packer, Type<T>)
{
    npusim_put(Kind::kType, kTypeName<T>, 0, 0);
}

template <class T>
void Put(Packer, Pointer<T> pointer)
{
    npusim_put(Kind::kPointer, kTypeName<T>, (uint64_t)pointer.address, (uint64_t)pointer.memory);
}

template <class T>
void Put(Packer packer, List<T> list)
{
    npusim_put(Kind::kList, nullptr, list.count, 0);
    for (size_t i = 0; i < list.count; ++i) {
        Put(packer, list.items[i]);
    }
}

template <class T, size_t N, std::enable_if_t<!kIsOneOf<T, char>, int> = 0>
void Put(Packer packer, const T (&items)[N])
{
    Put(packer, List<T>{items, N});
}

template <class T>
void Put(Packer packer, Keyword<T> keyword)
{
    npusim_put(Kind::kKeyword, keyword.name, 0, 0);
    Put(packer, keyword.value);
}

template <class... Fields>
void PutStruct(const char* description, const Fields&... fields)
{
    npusim_put(Kind::kStruct, description, sizeof...(Fields), 0);
    (Put(Packer{}, fields), ...);
}

template <class T>
auto Put(Packer, const T& value) -> decltype(value.NpusimPut())
{
    value.NpusimPut();
}

template <class... Arguments>
Answer Call(const char* name, const Arguments&... arguments)
{
    Answer answer;
    const size_t mark = npusim_mark();
    (Put(Packer{}, arguments), ...);
    npusim_send(name, mark, answer.words);
    return answer;
}

// A kernel that does not state its kind has the cores whose marks its code can reach: see npusim/ascendc/kinds.py.
inline void UsesVectorUnit() {}
inline void UsesCubeUnit() {}
inline void UsesCubeMemory() {}

template <class... Arguments>
Answer Vector(const char* name, const Arguments&... arguments)
{
    UsesVectorUnit();
    return Call(name, arguments...);
}

template <class... Arguments>
Answer Cube(const char* name, const Arguments&... arguments)
{
    UsesCubeUnit();
    return Call(name, arguments...);
}

} // namespace npusim
NPUSIM_UNWATCHED_END

// Inside a struct: it arrives as the class `Name` of npusim.lowering.params, with these fields in snake case.
#define NPUSIM_FIELDS(Name, ...) \
    void NpusimPut() const { ::npusim::PutStruct(#Name ":" #__VA_ARGS__, __VA_ARGS__); }

// After an enumeration whose members are listed here too; NPUSIM_ENUM does both. A value arrives as the member of
// that name in the class `Python` of npusim.lowering.enums, or as just the name if there is no such member.
#define NPUSIM_MEMBERS(Name, Python, ...)                                                               \
    inline void Put(::npusim::Packer, Name value)                                                       \
    {                                                                                                   \
        npusim_put(::npusim::Kind::kMember, #Python ":" #__VA_ARGS__, static_cast<uint64_t>(value), 0); \
    }

#define NPUSIM_ENUM(Name, Base, ...)        \
    enum class Name : Base { __VA_ARGS__ }; \
    NPUSIM_MEMBERS(Name, Name, __VA_ARGS__)

#define NPUSIM_PLAIN_ENUM(Name, Python, ...) \
    enum Name : int { __VA_ARGS__ };         \
    NPUSIM_MEMBERS(Name, Python, __VA_ARGS__)

// On a declaration with no body: any use of it fails to compile, with its name and this reason.
#define NPUSIM_UNSUPPORTED(reason) __attribute__((unavailable("npusim does not support it: " reason)))
