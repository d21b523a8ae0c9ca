// LocalMemAllocator, which places tensors one after another with no TPipe.
#pragma once

#include "npusim/tensors.h"

namespace AscendC {

constexpr TPosition GetDefaultPosition(Hardware hard)
{
    constexpr TPosition positions[] = {TPosition::GM, TPosition::VECCALC,   TPosition::A1,
                                       TPosition::A2, TPosition::B2,        TPosition::CO1,
                                       TPosition::C2, TPosition::C2PIPE2GM, TPosition::MAX};
    return positions[static_cast<int>(hard)];
}

template <Hardware hard = Hardware::UB>
class LocalMemAllocator {
    static_assert(hard != Hardware::GM && hard != Hardware::MAX, "a LocalMemAllocator needs a memory on the chip");

public:
    LocalMemAllocator() : head_(npusim::Call("ascendc.buffers.allocator", hard).template As<uint32_t>()) {}

    uint32_t GetCurAddr() const { return head_; }

    template <TPosition pos, class DataType>
    LocalTensor<DataType> Alloc(uint32_t tileSize)
    {
        static_assert(GetPhyType(pos) == hard, "this position lies in another memory than the allocator's");
        npusim::UsesPosition<pos>();
        return Advance(LocalTensor<DataType>(pos, head_, tileSize));
    }
    template <TPosition pos, class DataType, uint32_t tileSize>
    LocalTensor<DataType> Alloc()
    {
        return Alloc<pos, DataType>(tileSize);
    }
    template <class DataType>
    LocalTensor<DataType> Alloc(uint32_t tileSize)
    {
        return Alloc<GetDefaultPosition(hard), DataType>(tileSize);
    }
    template <class DataType, uint32_t tileSize>
    LocalTensor<DataType> Alloc()
    {
        return Alloc<DataType>(tileSize);
    }

    // For a TensorTrait.
    template <class DataType, class... LayoutType, std::enable_if_t<(std::is_class_v<LayoutType> && ...), int> = 0>
    LocalTensor<DataType> Alloc(const LayoutType&... layout)
    {
        static_assert(GetPhyType(DataType::tPos) == hard, "this position lies in another memory than the allocator's");
        npusim::UsesPosition<DataType::tPos>();
        return Advance(LocalTensor<DataType>(head_, layout...));
    }

private:
    // As on the card, the next tensor is not aligned.
    template <class T>
    LocalTensor<T> Advance(const LocalTensor<T>& tensor)
    {
        head_ += tensor.GetLength();
        return tensor;
    }

    uint32_t head_;
};

} // namespace AscendC
