// GlobalTensor and LocalTensor.
#pragma once

#include "npusim/layouts.h"
#include "npusim/library/choices.h"

NPUSIM_UNWATCHED_BEGIN
namespace AscendC {

NPUSIM_ENUM(CacheMode, int, CACHE_MODE_DISABLE = 0, CACHE_MODE_NORMAL = 1, CACHE_MODE_LAST = 2,
            CACHE_MODE_PERSISTENT = 4)
NPUSIM_ENUM(CacheRwMode, int, READ = 1, WRITE = 2, RW = 3)
NPUSIM_MEMBERS(DataFormat, DataFormat, ND, NZ, NCHW, NC1HWC0, NHWC, NCDHW, NDC1HWC0, FRACTAL_Z_3D)

constexpr int32_t K_MAX_DIM = 8;
#ifndef K_MAX_SHAPE_DIM
#define K_MAX_SHAPE_DIM 8
#endif

struct ShapeInfo {
    uint8_t shapeDim = 0;
    uint8_t originalShapeDim = 0;
    uint32_t shape[K_MAX_DIM] = {};
    uint32_t originalShape[K_MAX_DIM] = {};
    DataFormat dataFormat = DataFormat::ND;

    ShapeInfo() = default;
    ShapeInfo(uint8_t inputShapeDim, const uint32_t inputShape[], uint8_t inputOriginalShapeDim,
              const uint32_t inputOriginalShape[], DataFormat inputFormat)
        : shapeDim(inputShapeDim), originalShapeDim(inputOriginalShapeDim), dataFormat(inputFormat)
    {
        for (int i = 0; i < shapeDim; ++i) {
            shape[i] = inputShape[i];
        }
        for (int i = 0; i < originalShapeDim; ++i) {
            originalShape[i] = inputOriginalShape[i];
        }
    }
    ShapeInfo(uint8_t inputShapeDim, const uint32_t inputShape[], DataFormat inputFormat = DataFormat::ND)
        : ShapeInfo(inputShapeDim, inputShape, inputShapeDim, inputShape, inputFormat)
    {
    }

    // The padded dimensions, then the original ones.
    void NpusimPut() const
    {
        const npusim::List<uint32_t> both[] = {{shape, shapeDim}, {originalShape, originalShapeDim}};
        Put(npusim::Packer{}, both);
    }
};

inline uint64_t GetShapeSize(const ShapeInfo& shapeInfo)
{
    uint64_t size = 1;
    for (int i = 0; i < shapeInfo.shapeDim; ++i) {
        size *= shapeInfo.shape[i];
    }
    return size;
}

using TTagType = int32_t;
using TBufHandle = uint8_t*;

struct TBuffAddr {
    uint32_t dataLen = 0;
    uint32_t bufferAddr = 0;
    TBufHandle bufferHandle = nullptr;
    uint8_t logicPos = 0;
};

template <class T>
class GlobalTensor : public BaseTensorTraitTensor<T> {
public:
    using PrimType = PrimT<T>;

    GlobalTensor() = default;

    void SetGlobalBuffer(PrimType* buffer, uint64_t bufferSize = 0)
    {
        address_ = buffer;
        bufferSize_ = bufferSize;
        bypassL2_ = 0;
        view_ =
            npusim::Call("ascendc.tensors.bind", (uint64_t)buffer, npusim::Type<PrimType>{}).template As<uint32_t>();
    }

    const PrimType* GetPhyAddr() const { return address_; }
    PrimType* GetPhyAddr(uint64_t offset) const
    {
        return (PrimType*)((uint64_t)address_ + (kBits < 8 ? offset / 2 : offset * sizeof(PrimType)));
    }
    uint64_t GetSize() const { return bufferSize_; }

    PrimType GetValue(uint64_t offset) const
    {
        if constexpr (std::is_class_v<PrimType>) {
            return address_[offset];
        } else {
            return npusim::Call("ascendc.tensors.read", *this, (int64_t)offset).template As<PrimType>();
        }
    }
    void SetValue(uint64_t offset, PrimType value) const
    {
        if constexpr (std::is_class_v<PrimType>) {
            address_[offset] = value;
        } else {
            npusim::Call("ascendc.tensors.write", *this, (int64_t)offset, value);
        }
    }
    PrimType& operator()(uint64_t offset) const { return npusim::ElementAt(GetPhyAddr(offset)); }

    GlobalTensor operator[](uint64_t offset) const
    {
        GlobalTensor part = *this;
        part.address_ = GetPhyAddr(offset);
        part.bufferSize_ = bufferSize_ > offset ? bufferSize_ - offset : 0;
        return part;
    }

    template <class U>
    GlobalTensor<U> ReinterpretCast() const
    {
        GlobalTensor<U> other;
        other.SetGlobalBuffer((PrimT<U>*)address_, bufferSize_ * kBits / npusim::kBits<PrimT<U>>);
        other.bypassL2_ = bypassL2_;
        return other;
    }

    template <CacheRwMode rwMode = CacheRwMode::RW>
    void SetL2CacheHint(CacheMode mode)
    {
        bypassL2_ = npusim::Call("ascendc.tensors.l2_hint", bypassL2_, mode, rwMode).template As<uint32_t>();
    }

    void SetShapeInfo(const ShapeInfo& shapeInfo) { shapeInfo_ = shapeInfo; }
    ShapeInfo GetShapeInfo() const { return shapeInfo_; }

    void NpusimPut() const
    {
        npusim_put(npusim::Kind::kGlobal, npusim::kTypeName<PrimType>, (uint64_t)address_,
                   view_ | static_cast<uint64_t>(bypassL2_) << 32);
    }

    PrimType* address_ = nullptr;
    uint64_t bufferSize_ = 0;

private:
    template <class U>
    friend class GlobalTensor;
    static constexpr uint64_t kBits = npusim::kBits<PrimType>;

    uint32_t view_ = 0;
    uint32_t bypassL2_ = 0;
    ShapeInfo shapeInfo_;
};

template <class T>
class LocalTensor : public BaseTensorTraitTensor<T> {
public:
    using PrimType = PrimT<T>;

    LocalTensor() = default;
    LocalTensor(TPosition pos, uint32_t addr, uint32_t tileSize)
        : LocalTensor(npusim::Call("buffers.place", npusim::Type<PrimType>{}, pos, addr, tileSize), pos)
    {
    }
    // For a TensorTrait.
    template <class U, std::enable_if_t<is_layout_v<U>, int> = 0>
    LocalTensor(uint32_t addr, const U& layout) : LocalTensor(T::tPos, addr, layout.GetSize())
    {
        if constexpr (std::is_same_v<U, typename T::LiteLayoutType>) {
            this->SetTensorTrait(layout);
        }
    }
    template <class Trait = T, std::enable_if_t<is_tensorTrait_v<Trait>, int> = 0>
    LocalTensor(uint32_t addr) : LocalTensor(addr, typename Trait::LiteLayoutType{})
    {
    }
    // From a call that has returned a tensor or a view.
    LocalTensor(const npusim::Answer& answer, TPosition pos)
        : address_{answer.As<uint32_t>(2), answer.As<uint32_t>(1), nullptr, static_cast<uint8_t>(pos)},
          view_(answer.As<uint32_t>(0))
    {
    }

    uint64_t GetPhyAddr(uint32_t offset = 0) const
    {
        return npusim::OnChipAddress(Memory(), address_.bufferAddr + BytesOf(offset));
    }
    int32_t GetPosition() const { return address_.logicPos; }
    uint32_t GetLength() const { return address_.dataLen; }
    uint32_t GetSize() const { return static_cast<uint32_t>(address_.dataLen * 8ULL / kBits); }
    void SetSize(uint32_t size) { address_.dataLen = BytesOf(size); }
    void SetBufferLen(uint32_t dataLen) { address_.dataLen = dataLen; }
    TBufHandle GetBufferHandle() const { return address_.bufferHandle; }

    PrimType GetValue(uint32_t index) const
    {
        if constexpr (kBits < 8) {
            const auto pair = npusim::Call("ascendc.tensors.read", As<uint8_t>(), index / 2).template As<uint8_t>();
            return pair >> (index % 2 * 4);
        } else if constexpr (std::is_class_v<PrimType>) {
            return (*this)(index);
        } else {
            return npusim::Call("ascendc.tensors.read", *this, index).template As<PrimType>();
        }
    }
    template <class U>
    void SetValue(uint32_t index, U value) const
    {
        if constexpr (kBits < 8) {
            const uint32_t shift = index % 2 * 4, kept = As<uint8_t>().GetValue(index / 2) & (0xF0U >> shift);
            As<uint8_t>().SetValue(index / 2, kept | static_cast<uint32_t>(PrimType(value).storage) << shift);
        } else if constexpr (std::is_class_v<PrimType>) {
            (*this)(index) = value;
        } else {
            npusim::Call("ascendc.tensors.write", *this, index, static_cast<PrimType>(value));
        }
    }
    PrimType& operator()(uint32_t offset) const { return npusim::ElementAt((PrimType*)GetPhyAddr(offset)); }

    LocalTensor operator[](uint32_t offset) const
    {
        LocalTensor part = *this;
        const uint32_t skipped = BytesOf(offset);
        part.address_.bufferAddr += skipped;
        part.address_.dataLen = address_.dataLen > skipped ? address_.dataLen - skipped : 0;
        return part;
    }

    // As in `dst = src0 + src1`.
    template <class Operation>
    auto operator=(const Operation& operation) -> decltype(operation.NpusimAssign(*this))
    {
        operation.NpusimAssign(*this);
    }

    template <class U>
    LocalTensor<U> ReinterpretCast() const
    {
        LocalTensor<U> other = As<U>();
        if (view_ != 0) {
            other.view_ = npusim::Call("buffers.reinterpret", *this, npusim::Type<PrimT<U>>{}).template As<uint32_t>();
        }
        return other;
    }

    template <class U>
    void SetAddrWithOffset(LocalTensor<U>& src, uint32_t offset)
    {
        *this = src[offset].template ReinterpretCast<T>();
    }
    void SetAddr(const TBuffAddr& address)
    {
        address_ = address;
        view_ = 0;
    }

    void SetUserTag(TTagType tag) { npusim::Call("ascendc.tensors.set_tag", *this, tag); }
    TTagType GetUserTag() const { return npusim::Call("ascendc.tensors.tag", *this).template As<TTagType>(); }
    void SetShapeInfo(const ShapeInfo& shapeInfo) { shapeInfo_ = shapeInfo; }
    ShapeInfo GetShapeInfo() const { return shapeInfo_; }

    void Print(uint32_t len = 0) const NPUSIM_UNSUPPORTED("only the vendor's CPU build has it; use DumpTensor");
    template <class Name>
    int32_t ToFile(const Name&) const NPUSIM_UNSUPPORTED("only the vendor's CPU build has it; use DumpTensor");

    // The same bytes as another type, under the same name. It makes no call.
    template <class U>
    LocalTensor<U> As() const
    {
        LocalTensor<U> other;
        other.address_ = address_;
        other.view_ = view_;
        return other;
    }

    void NpusimPut() const
    {
        npusim_put(npusim::Kind::kLocal, npusim::kTypeName<PrimType>,
                   address_.bufferAddr | static_cast<uint64_t>(address_.dataLen) << 32,
                   view_ | static_cast<uint64_t>(Memory()) << 32);
    }

    TBuffAddr address_;

private:
    template <class U>
    friend class LocalTensor;
    static constexpr uint64_t kBits = npusim::kBits<PrimType>;

    static uint32_t BytesOf(uint32_t count) { return static_cast<uint32_t>(count * kBits / 8); }
    Hardware Memory() const { return GetPhyType(static_cast<TPosition>(address_.logicPos)); }

    uint32_t view_ = 0;
    ShapeInfo shapeInfo_;
};

} // namespace AscendC
NPUSIM_UNWATCHED_END
