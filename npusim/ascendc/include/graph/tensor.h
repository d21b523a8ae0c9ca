// The shapes that the host's tiling functions take.
#pragma once

#include <vector>

#include "graph/types.h"

namespace ge {

class Shape {
public:
    Shape() = default;
    explicit Shape(const std::vector<int64_t>& dims) : dims_(dims) {}

    size_t GetDimNum() const { return dims_.size(); }
    int64_t GetDim(size_t index) const { return index < dims_.size() ? dims_[index] : 0; }
    std::vector<int64_t> GetDims() const { return dims_; }

    graphStatus SetDim(size_t index, int64_t value)
    {
        if (index >= dims_.size()) {
            return GRAPH_FAILED;
        }
        dims_[index] = value;
        return GRAPH_SUCCESS;
    }

    // 0 with no dimensions, and -1 if one is unknown.
    int64_t GetShapeSize() const
    {
        int64_t size = dims_.empty() ? 0 : 1;
        for (const int64_t length : dims_) {
            if (length < 0) {
                return UNKNOWN_DIM;
            }
            size *= length;
        }
        return size;
    }

private:
    std::vector<int64_t> dims_;
};

} // namespace ge
