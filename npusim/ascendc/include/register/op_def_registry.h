// An operator's inputs, outputs and attributes. Each goes to npusim/ascendc/host/tiler.py as it is declared.
#pragma once

#include "register/op_impl_registry.h"

namespace ops {

enum Option { IGNORE, OPTIONAL, REQUIRED, DYNAMIC, VIRTUAL };
enum class FormatCheckOption { DEFAULT, STRICT };
enum class DependScope { ALL, TILING };
enum class FollowType { ALL, DTYPE, FORMAT, SHAPE };
enum class ScalarType { UINT64, INT64, UINT32, INT32, UINT16, INT16, UINT8, INT8, FLOAT32, FLOAT16 };

class OpParamDef {
public:
    explicit OpParamDef(uint64_t number) : number_(number) {}

    OpParamDef& ParamType(Option option) { return Set("option", option); }
    OpParamDef& DataType(const std::vector<ge::DataType>& types) { return Types("types", types); }
    OpParamDef& DataTypeList(const std::vector<ge::DataType>& types) { return Types("any_of_types", types); }
    OpParamDef& InitValue(uint64_t value) { return Set("initial", value); }
    OpParamDef& Format(const std::vector<ge::Format>&) { return *this; }
    OpParamDef& FormatList(const std::vector<ge::Format>&) { return *this; }
    OpParamDef& UnknownShapeFormat(const std::vector<ge::Format>&) { return *this; }
    OpParamDef& DataTypeForBinQuery(const std::vector<ge::DataType>&) { return *this; }
    OpParamDef& FormatForBinQuery(const std::vector<ge::Format>&) { return *this; }
    NPUSIM_UNUSED_SETTING(AutoContiguous)
    NPUSIM_UNUSED_SETTING(IgnoreContiguous)
    NPUSIM_UNUSED_SETTING(ValueDepend)
    NPUSIM_UNUSED_SETTING(OutputShapeDependOnCompute)
    NPUSIM_UNUSED_SETTING(Follow)
    NPUSIM_UNUSED_SETTING(Scalar)
    NPUSIM_UNUSED_SETTING(ScalarList)
    NPUSIM_UNUSED_SETTING(To)
    NPUSIM_UNUSED_SETTING(Version)
    NPUSIM_UNUSED_SETTING(Comment)

private:
    OpParamDef& Set(const char* setting, uint64_t value)
    {
        npusim::Host("host.tiler.set_tensor", number_, setting, value);
        return *this;
    }
    OpParamDef& Types(const char* setting, const std::vector<ge::DataType>& types)
    {
        npusim::Host("host.tiler.set_types", number_, setting, types.data(), types.size());
        return *this;
    }

    uint64_t number_;
};

class OpAttrDef {
public:
    explicit OpAttrDef(const char* name) : name_(name) {}

    OpAttrDef& AttrType(Option option)
    {
        optional_ = option == OPTIONAL;
        return *this;
    }
    OpAttrDef& Int() { return Declare("int"); }
    OpAttrDef& Float() { return Declare("float"); }
    OpAttrDef& Bool() { return Declare("bool"); }
    OpAttrDef& String() { return Declare("str"); }
    OpAttrDef& ListInt() { return optional_ ? ListInt({}) : Declare("list[int]"); }
    OpAttrDef& ListFloat() { return optional_ ? ListFloat({}) : Declare("list[float]"); }
    OpAttrDef& ListBool() { return Declare("list[bool]"); }
    OpAttrDef& Int(int64_t value) { return Declare("int", value); }
    OpAttrDef& Float(float value) { return Declare("float", value); }
    OpAttrDef& Bool(bool value) { return Declare("bool", value); }
    OpAttrDef& String(const char* value) { return Declare("str", value); }
    OpAttrDef& ListInt(const std::vector<int64_t>& values)
    {
        return Declare("list[int]", values.data(), values.size());
    }
    OpAttrDef& ListFloat(const std::vector<float>& values)
    {
        return Declare("list[float]", values.data(), values.size());
    }
    OpAttrDef& ListBool(const std::vector<char>& values) { return Declare("list[bool]", values.data(), values.size()); }
    NPUSIM_UNUSED_SETTING(Version)
    NPUSIM_UNUSED_SETTING(Comment)

private:
    template <class... Default>
    OpAttrDef& Declare(const char* kind, Default... value)
    {
        npusim::Host("host.tiler.declare_attribute", name_, kind, value...);
        return *this;
    }

    const char* name_;
    bool optional_ = false;
};

// A configuration's own inputs and outputs replace the operator's, on the chips that it is added for.
class OpAICoreConfig {
public:
    explicit OpAICoreConfig(const char* = nullptr) : number(npusim::HostValue<uint64_t>("host.tiler.new_configuration"))
    {
    }

    OpParamDef Input(const char* name) { return Declare(name, false); }
    OpParamDef Output(const char* name) { return Declare(name, true); }
    NPUSIM_UNUSED_SETTING(DynamicCompileStaticFlag)
    NPUSIM_UNUSED_SETTING(DynamicFormatFlag)
    NPUSIM_UNUSED_SETTING(DynamicRankSupportFlag)
    NPUSIM_UNUSED_SETTING(DynamicShapeSupportFlag)
    NPUSIM_UNUSED_SETTING(NeedCheckSupportFlag)
    NPUSIM_UNUSED_SETTING(PrecisionReduceFlag)
    NPUSIM_UNUSED_SETTING(ExtendCfgInfo)

    uint64_t number;

private:
    OpParamDef Declare(const char* name, bool isOutput) const
    {
        return OpParamDef(npusim::HostValue<uint64_t>("host.tiler.declare_tensor", number, name, isOutput));
    }
};

struct OpAICoreDef {
    OpAICoreDef& SetTiling(npusim::OperatorCode::TilingFunction function)
    {
        npusim::OperatorCode::Of(name).Tiling(function);
        return *this;
    }
    OpAICoreDef& AddConfig(const char* chip, const OpAICoreConfig& config = OpAICoreConfig())
    {
        npusim::Host("host.tiler.add_configuration", chip, config.number);
        return *this;
    }
    NPUSIM_UNUSED_SETTING(SetCheckSupport)
    NPUSIM_UNUSED_SETTING(SetOpSelectFormat)
    NPUSIM_UNUSED_SETTING(SetOpSupportInfo)
    NPUSIM_UNUSED_SETTING(SetOpSpecInfo)
    NPUSIM_UNUSED_SETTING(SetParamGeneralize)
    NPUSIM_UNUSED_SETTING(LaunchWithZeroEleOutputTensors)

    const char* name;
};

class OpDef {
public:
    explicit OpDef(const char* name) : core_{name} { npusim::Host("host.tiler.declare_operator", name, own_.number); }

    OpParamDef Input(const char* name) { return own_.Input(name); }
    OpParamDef Output(const char* name) { return own_.Output(name); }
    OpAttrDef Attr(const char* name) { return OpAttrDef(name); }
    OpAICoreDef& AICore() { return core_; }
    NPUSIM_UNUSED_SETTING(SetInferShape)
    NPUSIM_UNUSED_SETTING(SetInferShapeRange)
    NPUSIM_UNUSED_SETTING(SetInferDataType)
    NPUSIM_UNUSED_SETTING(FormatMatchMode)
    NPUSIM_UNUSED_SETTING(EnableFallBack)
    NPUSIM_UNUSED_SETTING(Comment)

private:
    OpAICoreConfig own_;
    OpAICoreDef core_;
};

} // namespace ops

#define OP_ADD(type, ...) static type NPUSIM_JOIN(npusim_definition_, __COUNTER__)(#type)
