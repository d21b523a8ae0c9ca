// What an operator's tiling function is given. csrc/tiler/main.cc fills it in.
#pragma once

#include <array>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <sstream>
#include <unordered_map>

#include "npusim/gert_tensors.h"
#include "tiling/platform/platform_ascendc.h"

namespace fe {

enum class LocalMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, RESERVED };

class PlatFormInfos {
public:
    uint32_t GetCoreNum() { return Platform().GetCoreNum(); }
    uint32_t GetCoreNumByType(const std::string& type)
    {
        return type == "VectorCore" ? GetCoreNum() : Platform().GetCoreNumAic();
    }
    void GetLocalMemSize(const LocalMemType& memory, uint64_t& size)
    {
        Platform().GetCoreMemSize(static_cast<platform_ascendc::CoreMemType>(memory), size);
    }
    // Of the toolkit's file for the chip, only the name is known. Any other key gives false.
    bool GetPlatformRes(const std::string& label, const std::string& key, std::string& value)
    {
        const bool isKnown = label == "version" && key == "Short_SoC_version";
        value = isKnown ? "Ascend910B" : value;
        return isKnown;
    }
    bool GetPlatformResWithLock(const std::string& label, const std::string& key, std::string& value)
    {
        return GetPlatformRes(label, key, value);
    }

private:
    platform_ascendc::PlatformAscendC Platform() { return platform_ascendc::PlatformAscendC(this); }
};

} // namespace fe

namespace gert {

struct TilingData {
    static constexpr size_t kCapacity = 1 << 20;

    void* GetData() { return bytes.data(); }
    const void* GetData() const { return bytes.data(); }
    size_t GetCapacity() const { return kCapacity; }
    size_t GetDataSize() const { return size; }
    void SetDataSize(size_t value) { size = value; }
    template <class T>
    ge::graphStatus Append(const T* data, size_t count)
    {
        if (count > (kCapacity - size) / sizeof(T)) {
            return ge::GRAPH_FAILED;
        }
        std::memcpy(bytes.data() + size, data, count * sizeof(T));
        size += count * sizeof(T);
        return ge::GRAPH_SUCCESS;
    }
    template <class T>
    ge::graphStatus Append(const T& data)
    {
        return Append(&data, 1);
    }

    std::vector<char> bytes = std::vector<char>(kCapacity);
    size_t size = 0;
};

// Of one declared input: where its tensors start among all, and how many were given.
struct AnchorInstanceInfo {
    size_t GetInstanceStart() const { return start; }
    size_t GetInstanceNum() const { return count; }
    size_t start, count;
};

// An index of an input counts only those that were given; that of an optional, a required or a dynamic input
// counts the declared ones.
struct NodeContext {
    const char* GetNodeName() const { return name; }
    const char* GetNodeType() const { return name; }
    const NodeContext* GetComputeNodeInfo() const { return this; }
    size_t GetInputsNum() const { return inputs.size(); }
    size_t GetOutputsNum() const { return outputs.size(); }
    size_t GetComputeNodeInputNum() const { return inputs.size(); }
    size_t GetComputeNodeOutputNum() const { return outputs.size(); }
    const RuntimeAttrs* GetAttrs() const { return &attributes; }
    size_t GetIrInputsNum() const { return declared.size(); }
    const AnchorInstanceInfo* GetIrInputInstanceInfo(size_t index) const
    {
        return index < declared.size() ? &declared[index] : nullptr;
    }
    const AnchorInstanceInfo* GetInputInstanceInfo(size_t index) const { return GetIrInputInstanceInfo(index); }

    const Tensor* GetDynamicInputTensor(size_t index, size_t within) const
    {
        return index < declared.size() && within < declared[index].count ? inputs[declared[index].start + within]
                                                                         : nullptr;
    }
    const CompileTimeTensorDesc* GetDynamicInputDesc(size_t index, size_t within) const
    {
        return GetDynamicInputTensor(index, within);
    }
    const Tensor* GetInputTensor(size_t index) const { return At(inputs, index); }
    const Tensor* GetOptionalInputTensor(size_t index) const { return GetDynamicInputTensor(index, 0); }
    const Tensor* GetRequiredInputTensor(size_t index) const { return GetDynamicInputTensor(index, 0); }
    const CompileTimeTensorDesc* GetInputDesc(size_t index) const { return At(inputs, index); }
    const CompileTimeTensorDesc* GetOptionalInputDesc(size_t index) const { return GetDynamicInputTensor(index, 0); }
    const CompileTimeTensorDesc* GetRequiredInputDesc(size_t index) const { return GetDynamicInputTensor(index, 0); }
    const CompileTimeTensorDesc* GetOutputDesc(size_t index) const { return At(outputs, index); }

    const char* name = "";
    std::vector<AnchorInstanceInfo> declared;
    std::vector<const Tensor*> inputs, outputs;
    RuntimeAttrs attributes;

protected:
    static const Tensor* At(const std::vector<const Tensor*>& tensors, size_t index)
    {
        return index < tensors.size() ? tensors[index] : nullptr;
    }
};

struct TilingParseContext : NodeContext {
    fe::PlatFormInfos* GetPlatformInfo() const
    {
        static fe::PlatFormInfos platform;
        return &platform;
    }
    const char* GetCompiledJson() const { return "{}"; }
    template <class T>
    T* GetCompiledInfo()
    {
        return static_cast<T*>(compileInfo);
    }

    void* compileInfo = nullptr;
};

struct TilingContext : TilingParseContext {
    const StorageShape* GetInputShape(size_t index) const { return ShapeOf(At(inputs, index)); }
    const StorageShape* GetOptionalInputShape(size_t index) const { return ShapeOf(GetDynamicInputTensor(index, 0)); }
    const StorageShape* GetRequiredInputShape(size_t index) const { return ShapeOf(GetDynamicInputTensor(index, 0)); }
    const StorageShape* GetDynamicInputShape(size_t index, size_t within) const
    {
        return ShapeOf(GetDynamicInputTensor(index, within));
    }
    const StorageShape* GetOutputShape(size_t index) const { return ShapeOf(At(outputs, index)); }
    template <class T = void>
    const T* GetCompileInfo() const
    {
        return static_cast<const T*>(compileInfo);
    }
    int32_t GetDeterministic() const { return 0; }

    ge::graphStatus SetTilingKey(uint64_t value) { return key = value, ge::GRAPH_SUCCESS; }
    ge::graphStatus SetBlockDim(uint32_t value) { return blocks = value, ge::GRAPH_SUCCESS; }
    ge::graphStatus SetSimdNumBlocks(uint32_t value) { return SetBlockDim(value); }
    ge::graphStatus SetNeedAtomic(bool value) { return clearsOutputs = value, ge::GRAPH_SUCCESS; }
    ge::graphStatus SetScheduleMode(uint32_t) { return ge::GRAPH_SUCCESS; }    // no other kernel shares the card
    ge::graphStatus SetLocalMemorySize(uint32_t) { return ge::GRAPH_SUCCESS; } // only later chips share out UB
    uint64_t GetTilingKey() const { return key; }
    uint32_t GetBlockDim() const { return blocks; }
    uint32_t GetSimdNumBlocks() const { return blocks; }

    size_t* GetWorkspaceSizes(size_t count) { return count <= kMostWorkspaces ? workspaces : nullptr; }
    TilingData* GetRawTilingData() { return &data; }
    template <class T>
    T* GetTilingData()
    {
        npusim::Host("host.tiler.name_struct", +__PRETTY_FUNCTION__);
        data.SetDataSize(sizeof(T));
        return sizeof(T) <= data.GetCapacity() ? static_cast<T*>(data.GetData()) : nullptr;
    }

    static constexpr size_t kMostWorkspaces = 16;
    uint64_t key = 0;
    uint32_t blocks = 0;
    bool clearsOutputs = false;
    size_t workspaces[kMostWorkspaces] = {};
    TilingData data;

private:
    static const StorageShape* ShapeOf(const Tensor* tensor) { return tensor != nullptr ? &tensor->shape : nullptr; }
};

// The caller passes the outputs, so an operator's inference is compiled but never run.
struct InferShapeContext : NodeContext {
    const Shape* GetInputShape(size_t index) const { return ShapeOf(At(inputs, index)); }
    const Shape* GetOptionalInputShape(size_t index) const { return ShapeOf(GetDynamicInputTensor(index, 0)); }
    const Shape* GetRequiredInputShape(size_t index) const { return ShapeOf(GetDynamicInputTensor(index, 0)); }
    const Shape* GetDynamicInputShape(size_t index, size_t within) const
    {
        return ShapeOf(GetDynamicInputTensor(index, within));
    }
    Shape* GetOutputShape(size_t index) { return &shapes[index]; }

    std::map<size_t, Shape> shapes;

private:
    static const Shape* ShapeOf(const Tensor* tensor) { return tensor != nullptr ? &tensor->shape.shape : nullptr; }
};

struct InferDataTypeContext : NodeContext {
    ge::DataType GetInputDataType(size_t index) const { return TypeOf(At(inputs, index)); }
    ge::DataType GetOptionalInputDataType(size_t index) const { return TypeOf(GetDynamicInputTensor(index, 0)); }
    ge::DataType GetRequiredInputDataType(size_t index) const { return TypeOf(GetDynamicInputTensor(index, 0)); }
    ge::DataType GetDynamicInputDataType(size_t index, size_t within) const
    {
        return TypeOf(GetDynamicInputTensor(index, within));
    }
    ge::DataType GetOutputDataType(size_t index) { return types[index]; }
    ge::graphStatus SetOutputDataType(size_t index, ge::DataType type)
    {
        return types[index] = type, ge::GRAPH_SUCCESS;
    }

    std::map<size_t, ge::DataType> types;

private:
    static ge::DataType TypeOf(const Tensor* tensor) { return tensor != nullptr ? tensor->type : ge::DT_UNDEFINED; }
};

} // namespace gert
