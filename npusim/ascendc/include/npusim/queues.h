// TQueBind, TQue and TBuf. Each is a handle to its twin in the lowering.
#pragma once

#include "npusim/sync.h"

NPUSIM_UNWATCHED_BEGIN
namespace AscendC {

// The sizes and ids that it fixes only spare the card's scalar unit some work.
struct TQueConfig {
    bool nd2nz = false;
    bool nz2nd = false;
    bool scmBlockGroup = false;
    uint32_t bufferLen = 0;
    uint32_t bufferNumber = 0;
    uint32_t consumerSize = 0;
    TPosition consumer[8] = {};
    bool enableStaticEvtId = false;
    bool enableLoopQueue = false;
};

constexpr TQueConfig GetTQueConfig(bool nd2nz, bool nz2nd, bool scmBlockGroup, uint32_t bufferLen,
                                   uint32_t bufferNumber, uint32_t consumerSize, const TPosition consumer[],
                                   bool enableStaticEvtId, bool enableLoopQueue = false)
{
    TQueConfig config{nd2nz,        nz2nd, scmBlockGroup,     bufferLen,      bufferNumber,
                      consumerSize, {},    enableStaticEvtId, enableLoopQueue};
    for (uint32_t i = 0; i < consumerSize; ++i) {
        config.consumer[i] = consumer[i];
    }
    return config;
}
constexpr TQueConfig GetTQueConfig(int32_t mask) { return {(mask & 1) != 0, (mask & 2) != 0, (mask & 4) != 0}; }
constexpr TQueConfig GetTQueConfig(const TQueConfig* conf) { return *conf; }

constexpr TPosition GetPosition(TPosition src, TPosition dst) { return GetPhyType(dst) == Hardware::GM ? src : dst; }

// The source or the destination of a TQue.
constexpr TPosition GetBufferLogicPos(TPosition pos, bool isSrc)
{
    if (pos == TPosition::VECOUT || pos == TPosition::CO1) {
        return isSrc ? pos : TPosition::GM;
    }
    if (!isSrc || pos == TPosition::VECCALC) {
        return pos;
    }
    return GetPhyType(pos) == Hardware::UB || GetPhyType(pos) == Hardware::L1 ? TPosition::GM : TPosition::A1;
}

template <TPosition src, TPosition dst, int32_t depth, auto mask = 0>
class TQueBind {
public:
    static constexpr TPosition srcPosition = src;
    static constexpr TPosition dstPosition = dst;
    static constexpr TPosition bufferPosition = GetPosition(src, dst);
    static constexpr TQueConfig config = GetTQueConfig(mask);
    static_assert(!config.enableLoopQueue, "npusim does not support it: TQueConfig::enableLoopQueue");

    template <class T>
    LocalTensor<T> AllocTensor()
    {
        static_assert(depth != 0, "a queue of depth 0 fills in a tensor: call AllocTensor(tensor)");
        return {npusim::Call("queues.alloc_tensor", Twin(), npusim::Type<PrimT<T>>{}), bufferPosition};
    }
    template <class T>
    void AllocTensor(LocalTensor<T>& tensor)
    {
        static_assert(depth == 0, "only a queue of depth 0 fills in a tensor: call AllocTensor<T>()");
        tensor = LocalTensor<T>(npusim::Call("queues.alloc_tensor", Twin(), npusim::Type<PrimT<T>>{}), bufferPosition);
    }

    template <class T>
    bool EnQue(const LocalTensor<T>& tensor)
    {
        npusim::Call("queues.enque", Twin(), tensor);
        return true;
    }
    template <TPosition srcUserPos, TPosition dstUserPos, class T>
    bool EnQue(const LocalTensor<T>& tensor)
    {
        npusim::Call("queues.enque", Twin(), tensor, srcUserPos, dstUserPos);
        return true;
    }

    template <class T>
    LocalTensor<T> DeQue()
    {
        static_assert(depth != 0, "a queue of depth 0 takes the tensor: call DeQue(tensor)");
        return {npusim::Call("queues.deque", Twin(), npusim::Type<PrimT<T>>{}), bufferPosition};
    }
    template <class T>
    void DeQue(LocalTensor<T>& tensor)
    {
        static_assert(depth == 0, "only a queue of depth 0 takes the tensor: call DeQue<T>()");
        npusim::Call("queues.deque_in_place", Twin(), tensor);
    }
    template <TPosition srcUserPos, TPosition dstUserPos, class T>
    LocalTensor<T> DeQue()
    {
        return {npusim::Call("queues.deque", Twin(), npusim::Type<PrimT<T>>{}, srcUserPos, dstUserPos), bufferPosition};
    }

    template <class T>
    void FreeTensor(const LocalTensor<T>& tensor)
    {
        npusim::Call("queues.free_tensor", Twin(), tensor);
    }
    void FreeAllEvent() { npusim::Call("queues.free_all_event", Twin()); }

    int32_t GetTensorCountInQue() { return npusim::Call("ascendc.buffers.count", Twin()).template As<int32_t>(); }
    bool HasTensorInQue() { return GetTensorCountInQue() != 0; }
    bool VacantInQue() { return GetTensorCountInQue() < depth; }
    bool HasIdleBuffer() { return npusim::Call("ascendc.buffers.has_idle_buffer", Twin()).template As<bool>(); }

    // For a pool of the author's own.
    void InitStartBufHandle(TBufHandle startBufhandle, uint8_t num, uint32_t)
    {
        npusim::Call("ascendc.buffers.name_slots", NpusimRenew(), (uint64_t)startBufhandle, num);
    }
    template <class T>
    void InitBufHandle(T* bufPool, uint32_t, TBufHandle bufhandle, uint32_t curPoolAddr, uint32_t len)
    {
        npusim::Call("ascendc.buffers.fill_slot", bufPool->Twin(), Twin(), (uint64_t)bufhandle, curPoolAddr, len);
    }

    // A new twin, for InitBuffer.
    npusim::Handle NpusimRenew()
    {
        npusim::UsesPosition<bufferPosition>();
        const auto answer =
            npusim::Call("ascendc.buffers.queue", src, dst, depth, isBound_, config.scmBlockGroup, twin_);
        return twin_ = {answer.template As<uint32_t>()};
    }

protected:
    bool isBound_ = true;

private:
    npusim::Handle Twin() { return twin_.number != 0 ? twin_ : NpusimRenew(); }

    npusim::Handle twin_;
};

template <TPosition pos, int32_t depth, auto mask = 0>
class TQue : public TQueBind<GetBufferLogicPos(pos, true), GetBufferLogicPos(pos, false), depth, mask> {
public:
    TQue() { this->isBound_ = false; }
};

template <TPosition pos, int32_t depth = 1, auto mask = 0>
using TSCM = TQueBind<pos, TPosition::TSCM, depth, mask>;

template <TPosition pos = TPosition::LCM>
class TBuf {
public:
    template <class T>
    LocalTensor<T> Get()
    {
        return {npusim::Call("buffers.carve", Twin(), npusim::Type<PrimT<T>>{}), pos};
    }
    template <class T>
    LocalTensor<T> Get(uint32_t len)
    {
        return GetWithOffset<T>(len, 0);
    }
    template <class T>
    LocalTensor<T> GetWithOffset(uint32_t size, uint32_t bufOffset)
    {
        return {npusim::Call("buffers.carve", Twin(), npusim::Type<PrimT<T>>{}, bufOffset, size), pos};
    }

    TBuffAddr GetBufferAddr(TBufHandle) { return Get<uint8_t>().address_; }

    // As a queue, it hands out its one buffer and orders nothing.
    template <class T>
    LocalTensor<T> AllocTensor()
    {
        return Get<T>();
    }
    template <class T>
    LocalTensor<T> DeQue()
    {
        return Get<T>();
    }
    template <class T>
    void EnQue(const LocalTensor<T>&)
    {
    }
    template <class T>
    void FreeTensor(const LocalTensor<T>&)
    {
    }

    // For a pool of the author's own.
    void InitStartBufHandle(TBufHandle, uint8_t, uint32_t) { NpusimRenew(); }
    template <class T>
    void InitBufHandle(T* bufPool, uint32_t, TBufHandle, uint32_t curPoolAddr, uint32_t len)
    {
        npusim::Call("buffers.place_buf", bufPool->Twin(), Twin(), curPoolAddr, len);
    }

    npusim::Handle NpusimRenew()
    {
        npusim::UsesPosition<pos>();
        return twin_ = {npusim::Call("ascendc.buffers.buf", pos).template As<uint32_t>()};
    }

private:
    npusim::Handle Twin() { return twin_.number != 0 ? twin_ : NpusimRenew(); }

    npusim::Handle twin_;
};

} // namespace AscendC
NPUSIM_UNWATCHED_END
