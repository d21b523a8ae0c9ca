// Graphs: work that is captured from streams once, and run many times.
#pragma once

#include "acl/acl_rt.h"

using aclmdlRI = void*;

enum aclmdlRICaptureMode {
    ACL_MODEL_RI_CAPTURE_MODE_GLOBAL,
    ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL,
    ACL_MODEL_RI_CAPTURE_MODE_RELAXED
};
enum aclmdlRICaptureStatus {
    ACL_MODEL_RI_CAPTURE_STATUS_NONE,
    ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE,
    ACL_MODEL_RI_CAPTURE_STATUS_INVALIDATED
};

inline aclError aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode)
{
    return npusim::Host("host.graphs.begin", stream);
}
inline aclError aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI* graph)
{
    return npusim::Host("host.graphs.end", stream).Into(graph);
}
inline aclError aclmdlRICaptureGetInfo(aclrtStream stream, aclmdlRICaptureStatus* status, aclmdlRI* graph)
{
    aclmdlRI unwanted = nullptr;
    return npusim::Host("host.graphs.status", stream).Into(status, graph != nullptr ? graph : &unwanted);
}
inline aclError aclmdlRIExecuteAsync(aclmdlRI graph, aclrtStream stream)
{
    return npusim::Host("host.graphs.execute", graph, stream);
}
inline aclError aclmdlRIExecute(aclmdlRI graph, int32_t)
{
    const aclError error = aclmdlRIExecuteAsync(graph, nullptr);
    return error != ACL_SUCCESS ? error : aclrtSynchronizeStream(nullptr);
}
inline aclError aclmdlRIDestroy(aclmdlRI graph) { return npusim::Host("host.graphs.destroy", graph); }
inline aclError aclmdlRIDebugPrint(aclmdlRI graph) { return npusim::Host("host.graphs.describe", graph); }
inline aclError aclmdlRIDebugJsonPrint(aclmdlRI graph, const char* path, uint32_t)
{
    return npusim::Host("host.graphs.describe", graph, path);
}
