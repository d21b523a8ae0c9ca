// Arithmetic, lane by lane.
#pragma once

#include "npusim/tensors.h"

namespace AscendC {

template <class T>
void Add(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1, const int32_t& count)
{
    npusim::Vector("elementwise.binary", "add", dst, src0, src1, count);
}

} // namespace AscendC
