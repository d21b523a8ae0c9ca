// Shapes, tensors and attributes, as an operator's host code sees them.
#pragma once

#include <algorithm>
#include <cstring>
#include <limits>
#include <vector>

#include "graph/types.h"

namespace gert {

class Shape {
public:
    static constexpr size_t kMaxDimNum = 25;
    static constexpr int64_t kInvalidDimValue = std::numeric_limits<int64_t>::min();

    Shape() = default;
    Shape(std::initializer_list<int64_t> dims)
    {
        for (const int64_t dim : dims) {
            AppendDim(dim);
        }
    }

    size_t GetDimNum() const { return count_; }
    void SetDimNum(size_t count) { count_ = count; }
    int64_t GetDim(size_t index) const { return index < kMaxDimNum ? dims_[index] : kInvalidDimValue; }
    void SetDim(size_t index, int64_t value)
    {
        if (index < kMaxDimNum) {
            dims_[index] = value;
            count_ = std::max(count_, index + 1);
        }
    }
    Shape& AppendDim(int64_t value)
    {
        SetDim(count_, value);
        return *this;
    }
    bool IsScalar() const { return count_ == 0; }
    void SetScalar() { count_ = 0; }
    int64_t GetShapeSize() const
    {
        int64_t size = 1;
        std::for_each(dims_, dims_ + count_, [&](int64_t dim) { size *= dim; });
        return size;
    }

    int64_t& operator[](size_t index) { return dims_[index]; }
    const int64_t& operator[](size_t index) const { return dims_[index]; }
    bool operator==(const Shape& other) const
    {
        return std::equal(dims_, dims_ + count_, other.dims_, other.dims_ + other.count_);
    }
    bool operator!=(const Shape& other) const { return !(*this == other); }

private:
    size_t count_ = 0;
    int64_t dims_[kMaxDimNum] = {};
};

// Tensors come as ND, so the two shapes are the same.
struct StorageShape {
    const Shape& GetOriginShape() const { return shape; }
    const Shape& GetStorageShape() const { return shape; }
    const Shape& GetShape() const { return shape; }

    Shape shape;
};

struct StorageFormat {
    ge::Format GetOriginFormat() const { return ge::FORMAT_ND; }
    ge::Format GetStorageFormat() const { return ge::FORMAT_ND; }
};

struct CompileTimeTensorDesc : StorageFormat {
    ge::DataType GetDataType() const { return type; }
    const StorageFormat& GetFormat() const { return *this; }

    ge::DataType type = ge::DT_UNDEFINED;
};

struct Tensor : CompileTimeTensorDesc {
    const StorageShape& GetShape() const { return shape; }
    const Shape& GetOriginShape() const { return shape.shape; }
    const Shape& GetStorageShape() const { return shape.shape; }
    int64_t GetShapeSize() const { return shape.shape.GetShapeSize(); }
    size_t GetSize() const { return static_cast<size_t>(GetShapeSize() * ge::GetSizeByDataType(type)); }
    const void* GetAddr() const { return data; }
    template <class T>
    const T* GetData() const
    {
        return static_cast<const T*>(data);
    }

    StorageShape shape;
    const void* data = nullptr;
};

// The elements follow the count.
struct ContinuousVector {
    size_t GetSize() const { return count; }
    size_t GetCapacity() const { return count; }
    const void* GetData() const { return this + 1; }

    size_t count;
};

template <class T>
struct TypedContinuousVector : ContinuousVector {
    const T* GetData() const { return static_cast<const T*>(ContinuousVector::GetData()); }
};

struct RuntimeAttrs {
    size_t GetAttrNum() const { return values.size(); }
    template <class T>
    const T* GetAttrPointer(size_t index) const
    {
        return index < values.size() ? static_cast<const T*>(values[index]) : nullptr;
    }
    const int64_t* GetInt(size_t index) const { return GetAttrPointer<int64_t>(index); }
    const float* GetFloat(size_t index) const { return GetAttrPointer<float>(index); }
    const bool* GetBool(size_t index) const { return GetAttrPointer<bool>(index); }
    const char* GetStr(size_t index) const { return GetAttrPointer<char>(index); }
    auto GetListInt(size_t index) const { return GetAttrPointer<TypedContinuousVector<int64_t>>(index); }
    auto GetListFloat(size_t index) const { return GetAttrPointer<TypedContinuousVector<float>>(index); }

    std::vector<const void*> values;
};

} // namespace gert
