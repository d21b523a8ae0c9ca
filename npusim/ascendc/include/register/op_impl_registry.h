// Registers an operator's tiling function.
#pragma once

#include "npusim/gert_contexts.h"

// A setting that only the vendor's build or its graph engine reads. It returns its object, for the next in the chain.
#define NPUSIM_UNUSED_SETTING(name) \
    template <class... Values>      \
    auto& name(const Values&...)    \
    {                               \
        return *this;               \
    }
#define NPUSIM_JOIN_TOKENS(a, b) a##b
#define NPUSIM_JOIN(a, b) NPUSIM_JOIN_TOKENS(a, b)

namespace npusim {

struct OperatorCode {
    using TilingFunction = ge::graphStatus (*)(gert::TilingContext*);
    using ParseFunction = ge::graphStatus (*)(gert::TilingParseContext*);

    static OperatorCode& Of(const std::string& name)
    {
        static std::map<std::string, OperatorCode> all;
        return all[name];
    }

    OperatorCode& Tiling(TilingFunction function, size_t = 0)
    {
        tiling = function;
        return *this;
    }
    template <class CompileInfo>
    OperatorCode& TilingParse(ParseFunction function)
    {
        parse = function;
        makeInfo = []() -> void* { return new CompileInfo(); };
        return *this;
    }
    OperatorCode& TilingInputsDataDependency(std::initializer_list<int32_t>, std::initializer_list<int> = {})
    {
        return *this;
    }
    OperatorCode& InputsDataDependency(std::initializer_list<int32_t>) { return *this; }
    NPUSIM_UNUSED_SETTING(InferShape)
    NPUSIM_UNUSED_SETTING(InferShapeRange)
    NPUSIM_UNUSED_SETTING(InferDataType)
    NPUSIM_UNUSED_SETTING(GenSimplifiedKey)

    TilingFunction tiling = nullptr;
    ParseFunction parse = nullptr;
    void* (*makeInfo)() = nullptr;
};

} // namespace npusim

namespace gert {

enum TilingPlacement { TILING_ON_HOST, TILING_ON_AICPU };

} // namespace gert

#define IMPL_OP(type) \
    [[maybe_unused]] static auto& NPUSIM_JOIN(npusim_operator_, __COUNTER__) = ::npusim::OperatorCode::Of(#type)
#define IMPL_OP_OPTILING IMPL_OP
#define IMPL_OP_INFERSHAPE IMPL_OP
#define DEVICE_IMPL_OP_OPTILING(type) \
    IMPL_OP(type##OnDevice) // for the AI CPU; the host's function is the one that runs
