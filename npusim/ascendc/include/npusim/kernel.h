// What npusim/ascendc/dialect.py turns kernels, launches and on-chip arrays into.
#pragma once

#include <utility>

#include "npusim/call.h"

// A core has its own copy of every variable.
inline int64_t block_idx = 0;
inline int64_t block_num = 0;

// KERNEL_TASK_TYPE_DEFAULT declares a longer variable of this name, which hides it.
struct npusim_task_type {
    void* one;
};

namespace npusim {

inline int64_t sub_block_index = 0;
inline int64_t sub_block_count = 0;

// npusim/ascendc/images.py reads these two.
struct Parameter {
    const char* spelling; // a function's signature, with the type as its template argument
    const char* element;  // the type of a number, or of what a pointer points to; null for a struct
    uint64_t size;
    uint64_t isPointer;
};

struct Entry {
    const char* file;
    const char* signature;
    const char* names;
    int64_t line;
    int64_t cubes; // in a block; -1 if the kernel does not say
    int64_t vectors;
    int64_t isMix;
    void (*start)(char* arguments);
    const Parameter* parameters;
    uint64_t count;
};

template <class T>
constexpr const char* Spelling()
{
    return __PRETTY_FUNCTION__;
}

template <class T>
constexpr Parameter Describe()
{
    if constexpr (std::is_pointer_v<T>) {
        return {Spelling<T>(), kTypeName<std::remove_pointer_t<T>>, sizeof(T), 1};
    } else if constexpr (std::is_enum_v<T>) {
        return {Spelling<T>(), kTypeName<std::underlying_type_t<T>>, sizeof(T), 0};
    } else {
        return {Spelling<T>(), std::is_class_v<T> || std::is_union_v<T> ? nullptr : kTypeName<T>, sizeof(T), 0};
    }
}

inline void EnterCore()
{
    const Answer answer = Call("ascendc.system.identity");
    block_idx = answer.As<int64_t>(0);
    block_num = answer.As<int64_t>(1);
    sub_block_index = answer.As<int64_t>(2);
    sub_block_count = answer.As<int64_t>(3);
}

template <int type>
void TaskType()
{
}

template <int type>
struct TaskTypeMark {
    TaskTypeMark() { TaskType<type>(); }
    void* size[type + 2] = {};
};

template <auto body, size_t taskTypeSize>
struct Kernel;

template <class... Types, void (*body)(Types...), size_t taskTypeSize>
struct Kernel<body, taskTypeSize> {
    static constexpr uint64_t kCount = sizeof...(Types);
    static constexpr Parameter kParameters[] = {Describe<std::decay_t<Types>>()..., {}};

    static void Start(char* arguments)
    {
        if constexpr (taskTypeSize > sizeof(void*)) {
            TaskType<taskTypeSize / sizeof(void*) - 2>();
        }
        EnterCore();
        Run(arguments, std::index_sequence_for<Types...>{});
    }

    static constexpr size_t Offset(size_t index)
    {
        size_t offset = 0;
        for (size_t i = 0; i < index; ++i) {
            offset += (kParameters[i].size + kArgumentAlignment - 1) / kArgumentAlignment * kArgumentAlignment;
        }
        return offset;
    }

    template <size_t... index>
    static void Run([[maybe_unused]] char* arguments, std::index_sequence<index...>)
    {
        body(*reinterpret_cast<std::decay_t<Types>*>(arguments + Offset(index))...);
    }
};

// On the host, a kernel's body only notes its arguments. Fire follows, where the launch had its <<<>>>.
template <class... Types>
void Capture(const char* file, const char* signature, const Types&... arguments)
{
    Call("host.launches.capture", file, signature, Bytes{&arguments, sizeof(Types)}...);
}

template <class Control = decltype(nullptr)>
void Fire(int64_t blocks, Control = {}, const void* stream = nullptr)
{
    Call("host.launches.fire", blocks, (uint64_t)stream);
}

template <class Array>
Array& OnChipArray(const char* memory, int declaration)
{
    return *Call("ascendc.tensors.array", memory, declaration, sizeof(Array)).template As<Array*>();
}

// Stands between an explicit cast and its operand, since the compiler checks only implicit conversions.
template <class To>
struct Cut {
    To kept;

    template <class From>
    constexpr explicit Cut(From value) : kept((To)value)
    {
        if constexpr (std::is_integral_v<From>) {
            if (!__builtin_is_constant_evaluated() && static_cast<int64_t>(value) != static_cast<int64_t>(kept)) {
                npusim_cut(static_cast<int64_t>(value), kept, 8 * sizeof(To));
            }
        }
    }

    constexpr explicit operator To() const { return kept; }
};

} // namespace npusim
