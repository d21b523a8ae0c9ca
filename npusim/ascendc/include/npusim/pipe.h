// TPipe and TBufPool, which give out on-chip memory.
#pragma once

#include "npusim/copy_params.h"
#include "npusim/queues.h"

namespace npusim {

class Owner {
public:
    template <class T>
    bool InitBuffer(T& que, uint8_t num, uint32_t len)
    {
        if constexpr (T::config.bufferNumber != 0 || T::config.bufferLen != 0) {
            Call("ascendc.buffers.match_config", T::config.bufferNumber, T::config.bufferLen, num, len);
        }
        Call("buffers.init_queue", Twin(), que.NpusimRenew(), num, len);
        return true;
    }
    template <AscendC::TPosition pos>
    bool InitBuffer(AscendC::TBuf<pos>& buf, uint32_t len)
    {
        Call("buffers.init_buf", Twin(), buf.NpusimRenew(), len);
        return true;
    }

    template <class T>
    bool InitBufPool(T& bufPool, uint32_t len)
    {
        bufPool.NpusimStart(Call("buffers.init_pool", Twin(), bufPool.NpusimTwin(), len));
        return true;
    }
    template <class T, class U>
    bool InitBufPool(T& bufPool, uint32_t len, U& shareBuf)
    {
        bufPool.NpusimStart(Call("buffers.init_pool", Twin(), bufPool.NpusimTwin(), len, shareBuf.Twin()));
        return true;
    }

    Handle Twin() const
    {
        if (twin_.number == 0) {
            Call("ascendc.buffers.pool_without_memory");
        }
        return twin_;
    }

protected:
    Handle twin_;
};

template <AscendC::TPosition pos, uint32_t bufIDSize>
class Pool : public Owner {
    static_assert(GetPhyType(pos) == AscendC::Hardware::UB || GetPhyType(pos) == AscendC::Hardware::L1,
                  "a pool lies in UB or L1");

public:
    ~Pool() { Reset(); }

    void Reset()
    {
        if (twin_.number != 0) {
            Call("buffers.reset_pool", twin_);
        }
        curBufSize_ = 0;
        startAddr_ = maxAddr_ = maxLen_ = 0;
    }

    Handle NpusimTwin()
    {
        return twin_ = {Call("ascendc.buffers.pool", pos, bufIDSize, twin_).template As<uint32_t>()};
    }
    void NpusimStart(const Answer& range)
    {
        startAddr_ = maxAddr_ = range.As<uint32_t>(0);
        maxLen_ = range.As<uint32_t>(1);
    }

    // Only a pool of the author's own counts with these. Just the addresses of `buf_` matter: they name its buffers.
    uint8_t buf_[bufIDSize];
    uint8_t curBufSize_ = 0;
    uint32_t startAddr_ = 0;
    uint32_t maxAddr_ = 0;
    uint32_t maxLen_ = 0;
};

} // namespace npusim

namespace AscendC {

class TPipe;

} // namespace AscendC

inline AscendC::TPipe* g_tPipePtr = nullptr;

inline AscendC::TPipe* GetTPipePtr()
{
    if (g_tPipePtr == nullptr) {
        npusim::Call("buffers.pipe_of");
    }
    return g_tPipePtr;
}

namespace AscendC {

using ::GetTPipePtr;

class TPipe : public npusim::Owner {
public:
    TPipe()
    {
        Init();
        npusim::Call("system.init_soc_state");
    }
    using Owner::InitBuffer;
    ~TPipe()
    {
        npusim::Call("buffers.close_pipe", twin_);
        g_tPipePtr = g_tPipePtr == this ? nullptr : g_tPipePtr;
    }

    void Init()
    {
        twin_ = {npusim::Call("ascendc.buffers.open_pipe", twin_).As<uint32_t>()};
        g_tPipePtr = this;
    }
    void Reset() { npusim::Call("buffers.reset_pipe", twin_); }
    void Destroy() { npusim::Call("buffers.destroy_pipe", twin_); }
    void DestroyWithoutPipeAll() { npusim::Call("buffers.destroy_pipe", twin_, false); }

    // Each buffer is a tuple of its address and its length.
    template <class T, class U, class V, class... Addrs>
    bool InitBuffer(T& que, const Std::tuple<U, V>& addr0, const Addrs&... addrs)
    {
        const uint32_t places[][2] = {{(uint32_t)Std::get<0>(addr0), (uint32_t)Std::get<1>(addr0)},
                                      {(uint32_t)Std::get<0>(addrs), (uint32_t)Std::get<1>(addrs)}...};
        npusim::Call("buffers.place_queue", Twin(), que.NpusimRenew(), places);
        return true;
    }

    template <TPosition pos, class T>
    LocalTensor<T> GetAbsAddr(int32_t offset, int32_t size) const
    {
        return {pos, static_cast<uint32_t>(offset), static_cast<uint32_t>(size)};
    }
    template <TPosition pos>
    TBuffAddr GetAbsAddr(int32_t offset, int32_t len) const
    {
        return {static_cast<uint32_t>(len), static_cast<uint32_t>(offset), nullptr, static_cast<uint8_t>(pos)};
    }
    uint8_t* GetBaseAddr(int8_t logicPos) NPUSIM_UNSUPPORTED("only the vendor's CPU build has it");

    template <class T>
    void InitSpmBuffer(const GlobalTensor<T>& workspace, int32_t bufferSize)
    {
        spm_ = (uint8_t*)workspace.GetPhyAddr();
        spmSize_ = bufferSize;
    }
    void InitSpmBuffer(int32_t bufferSize) NPUSIM_UNSUPPORTED("the 910B spills only to GM, so pass a workspace");
    template <class T>
    void WriteSpmBuffer(const LocalTensor<T>& writeBuffer, const DataCopyParams& copyParams, int32_t writeOffset = 0)
    {
        Spill("spills.write", writeBuffer, copyParams, writeOffset);
    }
    template <class T>
    void WriteSpmBuffer(const LocalTensor<T>& writeBuffer, int32_t writeSize, int32_t writeOffset = 0)
    {
        Spill("spills.write", writeBuffer, CountOf(writeBuffer, writeSize), writeOffset);
    }
    template <class T>
    void ReadSpmBuffer(const LocalTensor<T>& readBuffer, const DataCopyParams& copyParams, int32_t readOffset = 0)
    {
        Spill("spills.read", readBuffer, copyParams, readOffset);
    }
    template <class T>
    void ReadSpmBuffer(const LocalTensor<T>& readBuffer, int32_t readSize, int32_t readOffset = 0)
    {
        Spill("spills.read", readBuffer, CountOf(readBuffer, readSize), readOffset);
    }

    template <HardEvent evt>
    TEventID AllocEventID()
    {
        return npusim::Call("sync.alloc_event_id", evt).template As<TEventID>();
    }
    template <HardEvent evt>
    void ReleaseEventID(TEventID id)
    {
        npusim::Call("sync.release_event_id", evt, id);
    }
    template <HardEvent evt>
    TEventID FetchEventID()
    {
        return FetchEventID(evt);
    }
    TEventID FetchEventID(HardEvent evt) { return npusim::Call("sync.fetch_event_id", evt).As<TEventID>(); }

private:
    template <class T>
    static int64_t CountOf(const LocalTensor<T>& tensor, int32_t size)
    {
        return size != 0 ? size : static_cast<int64_t>(GetShapeSize(tensor.GetShapeInfo()));
    }
    template <class T, class Extent>
    void Spill(const char* name, const LocalTensor<T>& local, const Extent& extent, int32_t offset)
    {
        npusim::Vector(name, npusim::Pointer{(PrimT<T>*)spm_}, spmSize_, offset, local, extent);
    }

    uint8_t* spm_ = nullptr;
    int32_t spmSize_ = 0;
};

// All of UB above the TPipe's buffers.
template <class T, TPosition pos>
bool PopStackBuffer(LocalTensor<T>& popBuffer)
{
    static_assert(GetPhyType(pos) == Hardware::UB, "the stack buffer lies in UB");
    popBuffer = LocalTensor<T>(npusim::Call("spills.pop_stack", npusim::Type<PrimT<T>>{}), pos);
    return true;
}

template <class T>
void InitOutput(GlobalTensor<T> gmWorkspaceAddr, uint32_t size, T value = 0)
{
    npusim::Vector("spills.init_output", gmWorkspaceAddr, size, value);
}

template <TPosition pos, uint32_t bufIDSize = 4>
class TBufPool : public npusim::Pool<pos, bufIDSize> {
public:
    static constexpr TPosition poolPos = pos;
};

} // namespace AscendC

// Inside a class: it is a pool whose InitBuffer the author writes.
#define EXTERN_IMPL_BUFPOOL(Name, position, count)                                            \
public:                                                                                       \
    static constexpr ::AscendC::TPosition poolPos = position;                                 \
    static constexpr int bufIDSize = count;                                                   \
    void Init() { Reset(); }                                                                  \
    void Reset() { tBufPoolImpl.Reset(); }                                                    \
    ::AscendC::TBufHandle GetBufHandle(uint8_t offset) { return tBufPoolImpl.buf_ + offset; } \
    uint32_t GetCurAddr() { return tBufPoolImpl.maxAddr_; }                                   \
    void SetCurAddr(uint32_t curAddr) { tBufPoolImpl.maxAddr_ = curAddr; }                    \
    uint8_t GetCurBufSize() { return tBufPoolImpl.curBufSize_; }                              \
    void SetCurBufSize(uint8_t curBufSize) { tBufPoolImpl.curBufSize_ = curBufSize; }         \
    ::npusim::Handle Twin() const { return tBufPoolImpl.Twin(); }                             \
    ::npusim::Handle NpusimTwin() { return tBufPoolImpl.NpusimTwin(); }                       \
    void NpusimStart(const ::npusim::Answer& range) { tBufPoolImpl.NpusimStart(range); }      \
                                                                                              \
private:                                                                                      \
    ::npusim::Pool<position, count> tBufPoolImpl
