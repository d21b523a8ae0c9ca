// TPipe and TBufPool, which give out on-chip memory.
#pragma once

#include "npusim/queues.h"

namespace npusim {

class Owner {
public:
    template <class T>
    bool InitBuffer(T& que, uint8_t num, uint32_t len)
    {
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
        Call("buffers.init_pool", Twin(), bufPool.NpusimRenew(), len);
        return true;
    }
    template <class T, class U>
    bool InitBufPool(T& bufPool, uint32_t len, U& shareBuf)
    {
        Call("buffers.init_pool", Twin(), bufPool.NpusimRenew(), len, shareBuf.Twin());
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
    TPipe() { Init(); }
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
};

template <TPosition pos, uint32_t bufIDSize = 4>
class TBufPool : public npusim::Owner {
public:
    static constexpr TPosition poolPos = pos;

    void Reset() { npusim::Call("buffers.reset_pool", Twin()); }

    npusim::Handle NpusimRenew()
    {
        return twin_ = {npusim::Call("ascendc.buffers.pool", pos, bufIDSize).template As<uint32_t>()};
    }
};

} // namespace AscendC
