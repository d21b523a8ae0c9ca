// Devices, contexts, memory, streams and events.
#pragma once

#include "acl/acl_base.h"

enum aclrtRunMode { ACL_DEVICE, ACL_HOST };
enum aclrtMemcpyKind {
    ACL_MEMCPY_HOST_TO_HOST,
    ACL_MEMCPY_HOST_TO_DEVICE,
    ACL_MEMCPY_DEVICE_TO_HOST,
    ACL_MEMCPY_DEVICE_TO_DEVICE,
    ACL_MEMCPY_DEFAULT
};
enum aclrtMemMallocPolicy {
    ACL_MEM_MALLOC_HUGE_FIRST,
    ACL_MEM_MALLOC_HUGE_ONLY,
    ACL_MEM_MALLOC_NORMAL_ONLY,
    ACL_MEM_MALLOC_HUGE_FIRST_P2P,
    ACL_MEM_MALLOC_HUGE_ONLY_P2P,
    ACL_MEM_MALLOC_NORMAL_ONLY_P2P,
    ACL_MEM_TYPE_LOW_BAND_WIDTH = 0x100,
    ACL_MEM_TYPE_HIGH_BAND_WIDTH = 0x1000
};
enum aclrtMemAttr {
    ACL_DDR_MEM,
    ACL_HBM_MEM,
    ACL_DDR_MEM_HUGE,
    ACL_DDR_MEM_NORMAL,
    ACL_HBM_MEM_HUGE,
    ACL_HBM_MEM_NORMAL
};
enum aclrtEventRecordedStatus { ACL_EVENT_RECORDED_STATUS_NOT_READY, ACL_EVENT_RECORDED_STATUS_COMPLETE };
enum aclrtStreamStatus { ACL_STREAM_STATUS_COMPLETE, ACL_STREAM_STATUS_NOT_READY };
enum aclrtDevAttr {
    ACL_DEV_ATTR_AICORE_CORE_NUM = 101,
    ACL_DEV_ATTR_CUBE_CORE_NUM,
    ACL_DEV_ATTR_VECTOR_CORE_NUM = 201,
    ACL_DEV_ATTR_TOTAL_GLOBAL_MEM_SIZE = 301,
    ACL_DEV_ATTR_L2_CACHE_SIZE
};
enum aclDeviceInfo { ACL_DEVICE_INFO_AI_CORE_NUM, ACL_DEVICE_INFO_VECTOR_CORE_NUM, ACL_DEVICE_INFO_L2_SIZE };

#define ACL_EVENT_SYNC 0x1U
#define ACL_EVENT_CAPTURE_STREAM_PROGRESS 0x2U
#define ACL_EVENT_TIME_LINE 0x8U
#define ACL_STREAM_FAST_LAUNCH 0x1U
#define ACL_STREAM_FAST_SYNC 0x2U
#define ACLRT_LAUNCH_KERNEL(name) aclrtlaunch_##name

// What an aclrtlaunch_NAME.h holds. npusim/ascendc/launchers.py writes those.
#define NPUSIM_LAUNCHER(name)                                                                                        \
    template <class... Arguments>                                                                                    \
    __attribute__((always_inline, nodebug)) inline uint32_t aclrtlaunch_##name(uint32_t blocks, aclrtStream stream,  \
                                                                               Arguments... arguments)               \
    {                                                                                                                \
        return npusim::Host("host.launches.by_name", static_cast<const char*>(#name), blocks, stream, arguments...); \
    }

inline aclError aclrtSetDevice(int32_t deviceId) { return npusim::Host("host.platform.set_device", deviceId); }
inline aclError aclrtGetDevice(int32_t* deviceId) { return npusim::Host("host.platform.device").Into(deviceId); }
inline aclError aclrtResetDevice(int32_t) { return npusim::Host("host.streams.synchronize_device"); }
inline aclError aclrtResetDeviceForce(int32_t deviceId) { return aclrtResetDevice(deviceId); }
inline aclError aclrtGetDeviceCount(uint32_t* count) { return npusim::HostAnswer{{0, 1}}.Into(count); }
inline aclError aclrtGetRunMode(aclrtRunMode* mode) { return npusim::HostAnswer{{0, ACL_HOST}}.Into(mode); }
inline aclError aclrtSynchronizeDevice() { return npusim::Host("host.streams.synchronize_device"); }
inline aclError aclrtSynchronizeDeviceWithTimeout(int32_t) { return aclrtSynchronizeDevice(); }
inline aclError aclrtGetHardwareSyncAddr(void** address) { return npusim::Host("host.memory.sync_area").Into(address); }

inline aclError aclrtGetDeviceInfo(uint32_t, aclrtDevAttr attribute, int64_t* value)
{
    const char* figure = attribute == ACL_DEV_ATTR_VECTOR_CORE_NUM         ? "vector_cores"
                         : attribute == ACL_DEV_ATTR_TOTAL_GLOBAL_MEM_SIZE ? "GM"
                         : attribute == ACL_DEV_ATTR_L2_CACHE_SIZE         ? "L2"
                                                                           : "cube_cores";
    return npusim::Host("host.platform.figure", figure).Into(value);
}

inline aclError aclGetDeviceCapability(uint32_t deviceId, aclDeviceInfo info, int64_t* value)
{
    const aclrtDevAttr same[] = {ACL_DEV_ATTR_AICORE_CORE_NUM, ACL_DEV_ATTR_VECTOR_CORE_NUM,
                                 ACL_DEV_ATTR_L2_CACHE_SIZE};
    return aclrtGetDeviceInfo(deviceId, same[info], value);
}

inline aclError aclrtCreateContext(aclrtContext* context, int32_t deviceId)
{
    return npusim::Host("host.platform.create_context", deviceId).Into(context);
}
inline aclError aclrtDestroyContext(aclrtContext context)
{
    return npusim::Host("host.platform.destroy_context", context);
}
inline aclError aclrtSetCurrentContext(aclrtContext context)
{
    return npusim::Host("host.platform.set_context", context);
}
inline aclError aclrtGetCurrentContext(aclrtContext* context)
{
    return npusim::Host("host.platform.context").Into(context);
}

inline aclError aclrtMalloc(void** pointer, size_t size, aclrtMemMallocPolicy)
{
    return npusim::Host("host.memory.allocate", size).Into(pointer);
}
inline aclError aclrtMallocCached(void** pointer, size_t size, aclrtMemMallocPolicy policy)
{
    return aclrtMalloc(pointer, size, policy);
}
inline aclError aclrtMallocAlign32(void** pointer, size_t size, aclrtMemMallocPolicy policy)
{
    return aclrtMalloc(pointer, (size + 31) / 32 * 32, policy);
}
inline aclError aclrtFree(void* pointer) { return npusim::Host("host.memory.free", pointer); }
inline aclError aclrtMallocHost(void** pointer, size_t size)
{
    return npusim::Host("host.memory.allocate_host", size).Into(pointer);
}
inline aclError aclrtFreeHost(void* pointer) { return npusim::Host("host.memory.free_host", pointer); }
inline aclError aclrtGetMemInfo(aclrtMemAttr, size_t* free, size_t* total)
{
    return npusim::Host("host.memory.room").Into(free, total);
}

inline aclError aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count, aclrtMemcpyKind kind)
{
    return npusim::Host("host.copies.copy", dst, destMax, src, count, count, 1, kind);
}

inline aclError aclrtMemcpyAsync(void* dst, size_t destMax, const void* src, size_t count, aclrtMemcpyKind kind,
                                 aclrtStream stream)
{
    return npusim::Host("host.copies.copy", dst, destMax, src, count, count, 1, kind, stream);
}

inline aclError aclrtMemcpy2d(void* dst, size_t dpitch, const void* src, size_t spitch, size_t width, size_t height,
                              aclrtMemcpyKind kind)
{
    return npusim::Host("host.copies.copy", dst, dpitch, src, spitch, width, height, kind);
}

inline aclError aclrtMemcpy2dAsync(void* dst, size_t dpitch, const void* src, size_t spitch, size_t width,
                                   size_t height, aclrtMemcpyKind kind, aclrtStream stream)
{
    return npusim::Host("host.copies.copy", dst, dpitch, src, spitch, width, height, kind, stream);
}

inline aclError aclrtMemset(void* pointer, size_t maxCount, int32_t value, size_t count)
{
    return npusim::Host("host.copies.fill", pointer, maxCount, value, count);
}

inline aclError aclrtMemsetAsync(void* pointer, size_t maxCount, int32_t value, size_t count, aclrtStream stream)
{
    return npusim::Host("host.copies.fill", pointer, maxCount, value, count, stream);
}

inline aclError aclrtCreateStream(aclrtStream* stream) { return npusim::Host("host.streams.create").Into(stream); }
inline aclError aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t, uint32_t)
{
    return aclrtCreateStream(stream);
}
inline aclError aclrtCtxGetCurrentDefaultStream(aclrtStream* stream) { return npusim::HostAnswer{}.Into(stream); }
inline aclError aclrtDestroyStream(aclrtStream stream) { return npusim::Host("host.streams.destroy", stream, true); }
inline aclError aclrtDestroyStreamForce(aclrtStream stream)
{
    return npusim::Host("host.streams.destroy", stream, false);
}
inline aclError aclrtSynchronizeStream(aclrtStream stream) { return npusim::Host("host.streams.synchronize", stream); }
inline aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t)
{
    return aclrtSynchronizeStream(stream);
}
inline aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event)
{
    return npusim::Host("host.streams.wait", stream, event);
}

// Work is done by the time anyone asks, and a program that has been told so may rely on it.
inline aclError aclrtStreamQuery(aclrtStream stream, aclrtStreamStatus* status)
{
    return npusim::Host("host.streams.synchronize", stream).Into(status);
}

inline aclError aclrtCreateEvent(aclrtEvent* event) { return npusim::Host("host.streams.create_event").Into(event); }
inline aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t) { return aclrtCreateEvent(event); }
inline aclError aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t) { return aclrtCreateEvent(event); }
inline aclError aclrtDestroyEvent(aclrtEvent event) { return npusim::Host("host.streams.destroy_event", event); }
inline aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream)
{
    return npusim::Host("host.streams.record", event, stream);
}
inline aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream)
{
    return npusim::Host("host.streams.reset", event, stream);
}
inline aclError aclrtSynchronizeEvent(aclrtEvent event)
{
    return npusim::Host("host.streams.synchronize_event", event);
}
inline aclError aclrtSynchronizeEventWithTimeout(aclrtEvent event, int32_t) { return aclrtSynchronizeEvent(event); }
inline aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status)
{
    return npusim::Host("host.streams.synchronize_event", event).Into(status);
}
inline aclError aclrtEventElapsedTime(float* ms, aclrtEvent start, aclrtEvent end)
{
    return npusim::Host("host.streams.elapsed", start, end).Into(ms);
}
