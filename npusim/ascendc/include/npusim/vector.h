// What the vector instructions share: the mask register, and strides.
#pragma once

#include "npusim/constants.h"
#include "npusim/tensors.h"

namespace npusim {

// A mask argument: a number of lanes, or an array with a bit for each lane. It stands for the vendor's two overloads.
template <class Count>
class MaskOf {
public:
    MaskOf(Count count) : count_(count) {}
    template <class Words, std::enable_if_t<std::is_convertible_v<const Words&, const uint64_t*>, int> = 0>
    MaskOf(const Words& words) : words_(words), length_(std::extent_v<Words> == 1 ? 1 : 2)
    {
    }

    void NpusimPut() const { words_ ? Put(Packer{}, List{words_, length_}) : Put(Packer{}, count_); }

private:
    Count count_ = 0;
    const uint64_t* words_ = nullptr;
    size_t length_ = 0;
};
using Mask = MaskOf<uint64_t>;
using Mask32 = MaskOf<int32_t>;

// The second overload of a call with a scalar, which also takes a tensor whose type is a TensorTrait.
template <class T, class U>
using IfElement = std::enable_if_t<std::is_same_v<AscendC::PrimT<T>, U>, bool>;

} // namespace npusim

#define NPUSIM_OTHER_CHIPS(Name) \
    template <class... A>        \
    void Name(A&&...) NPUSIM_UNSUPPORTED("the 910B lacks " #Name);

namespace AscendC {

NPUSIM_ENUM(MaskMode, uint8_t, NORMAL = 0, COUNTER)

struct UnaryRepeatParams {
    uint32_t blockNumber = DEFAULT_BLK_NUM;
    uint16_t dstBlkStride = 1, srcBlkStride = 1;
    uint8_t dstRepStride = 8, srcRepStride = 8;
    bool repeatStrideMode = false, strideSizeMode = false, halfBlock = false;

    constexpr UnaryRepeatParams() {}
    constexpr UnaryRepeatParams(uint16_t dstBlk, uint16_t srcBlk, uint8_t dstRep, uint8_t srcRep, bool isHalf = false)
        : dstBlkStride(dstBlk), srcBlkStride(srcBlk), dstRepStride(dstRep), srcRepStride(srcRep), halfBlock(isHalf)
    {
    }
    NPUSIM_FIELDS(UnaryRepeatParams, dstBlkStride, srcBlkStride, dstRepStride, srcRepStride)
};

struct BinaryRepeatParams {
    uint32_t blockNumber = DEFAULT_BLK_NUM;
    uint8_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1;
    uint8_t dstRepStride = 8, src0RepStride = 8, src1RepStride = 8;
    bool repeatStrideMode = false, strideSizeMode = false;

    constexpr BinaryRepeatParams() {}
    constexpr BinaryRepeatParams(uint8_t dstBlk, uint8_t src0Blk, uint8_t src1Blk, uint8_t dstRep, uint8_t src0Rep,
                                 uint8_t src1Rep)
        : dstBlkStride(dstBlk),
          src0BlkStride(src0Blk),
          src1BlkStride(src1Blk),
          dstRepStride(dstRep),
          src0RepStride(src0Rep),
          src1RepStride(src1Rep)
    {
    }
    NPUSIM_FIELDS(BinaryRepeatParams, dstBlkStride, src0BlkStride, src1BlkStride, dstRepStride, src0RepStride,
                  src1RepStride)
};

inline void SetMaskCount() { npusim::Call("masks.set_mask_count"); }
inline void SetMaskNorm() { npusim::Call("masks.set_mask_norm"); }
inline void ResetMask() { npusim::Call("masks.reset_mask"); }

template <class T, MaskMode mode = MaskMode::NORMAL>
void SetVectorMask(uint64_t maskHigh, uint64_t maskLow)
{
    npusim::Call("masks.set_mask_words", maskHigh, maskLow, mode);
}

template <class T, MaskMode mode = MaskMode::NORMAL>
void SetVectorMask(int32_t len)
{
    npusim::Call("masks.set_mask_length", len, npusim::Type<PrimT<T>>{}, mode);
}

} // namespace AscendC
