// TQueBind, TQue and TBuf. Each is a handle to its twin in the lowering.
#pragma once

#include "npusim/sync.h"

namespace AscendC {

template <TPosition src, TPosition dst, int32_t depth, auto mask = 0>
class TQueBind {
public:
    static constexpr TPosition srcPosition = src;
    static constexpr TPosition dstPosition = dst;
    static constexpr TPosition bufferPosition =
        GetPhyType(dst) == Hardware::GM || GetPhyType(src) == GetPhyType(dst) ? src : dst;

    template <class T>
    LocalTensor<T> AllocTensor()
    {
        return {npusim::Call("queues.alloc_tensor", Twin(), npusim::Type<PrimT<T>>{}), bufferPosition};
    }
    template <class T>
    void AllocTensor(LocalTensor<T>& tensor)
    {
        tensor = AllocTensor<T>();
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
        return {npusim::Call("queues.deque", Twin(), npusim::Type<PrimT<T>>{}), bufferPosition};
    }
    template <class T>
    void DeQue(LocalTensor<T>& tensor)
    {
        tensor = DeQue<T>();
    }
    template <TPosition srcUserPos, TPosition dstUserPos, class T>
    LocalTensor<T> DeQue()
    {
        return DeQue<T>();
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

    // A new twin, for InitBuffer.
    npusim::Handle NpusimRenew()
    {
        npusim::UsesPosition<bufferPosition>();
        return twin_ = {npusim::Call("ascendc.buffers.queue", src, dst, depth, isBound_).template As<uint32_t>()};
    }

protected:
    bool isBound_ = true;

private:
    npusim::Handle Twin() { return twin_.number != 0 ? twin_ : NpusimRenew(); }

    npusim::Handle twin_;
};

constexpr TPosition SourceOf(TPosition pos)
{
    if (pos == TPosition::VECOUT || pos == TPosition::CO1 || pos == TPosition::VECCALC) {
        return pos;
    }
    return GetPhyType(pos) == Hardware::UB || GetPhyType(pos) == Hardware::L1 ? TPosition::GM : TPosition::A1;
}

constexpr TPosition DestinationOf(TPosition pos)
{
    return pos == TPosition::VECOUT || pos == TPosition::CO1 ? TPosition::GM : pos;
}

template <TPosition pos, int32_t depth, auto mask = 0>
class TQue : public TQueBind<SourceOf(pos), DestinationOf(pos), depth, mask> {
public:
    TQue() { this->isBound_ = false; }
};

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
