// An operator's log. Its errors explain why a tiling was refused; the rest is dropped, as by default with the toolkit.
#pragma once

#include <cstdarg>
#include <cstdio>

#include "register/op_impl_registry.h"

enum { DLOG_DEBUG, DLOG_INFO, DLOG_WARN, DLOG_ERROR };
enum { DLOG_TYPE_DEBUG, DLOG_TYPE_RUN };
enum { OP = 63 };

// The build of an operator project defines these.
#ifndef OPS_UTILS_LOG_SUB_MOD_NAME
#define OPS_UTILS_LOG_SUB_MOD_NAME "OP_TILING"
#endif
#ifndef OPS_UTILS_LOG_PACKAGE_TYPE
#define OPS_UTILS_LOG_PACKAGE_TYPE ""
#endif

inline int32_t CheckLogLevel(int32_t, int32_t level) { return level >= DLOG_ERROR ? 1 : 0; }
inline int32_t AlogCheckDebugLevel(uint32_t, int32_t level) { return level >= DLOG_ERROR ? 1 : 0; }

namespace npusim {

inline void LogError(const char* format, ...)
{
    char text[2048];
    va_list values;
    va_start(values, format);
    std::vsnprintf(text, sizeof(text), format, values);
    va_end(values);
    Host("host.tiler.log_error", static_cast<const char*>(text));
}

} // namespace npusim

namespace Ops::Base {

inline std::string ToString(ge::DataType type) { return ge::TypeUtils::DataTypeToSerialString(type); }
inline std::string ToString(ge::Format format) { return ge::TypeUtils::FormatToSerialString(format); }
inline std::string ToString(const gert::Shape& shape)
{
    std::string text = "[";
    for (size_t i = 0; i < shape.GetDimNum(); ++i) {
        text += (i == 0 ? "" : ", ") + std::to_string(shape[i]);
    }
    return text + "]";
}
template <class Context>
uint32_t GetUbBlockSize(Context*)
{
    return 32;
}
inline bool IsUnknownRank(const gert::Shape& shape) { return shape == gert::Shape{ge::UNKNOWN_DIM_NUM}; }

} // namespace Ops::Base

#define OP_LOGD(...) ((void)0)
#define OP_LOGI(...) ((void)0)
#define OP_LOGW(...) ((void)0)
#define OP_EVENT(...) ((void)0)
#define REPORT_INNER_ERR_MSG(...) ((void)0)
#define REPORT_INNER_ERROR(...) ((void)0)
#define REPORT_CALL_ERROR(...) ((void)0)
#define OP_LOGE(name, ...) ::npusim::LogError(__VA_ARGS__)
#define ASC_CPU_LOG_DEBUG OP_LOGD
#define ASC_CPU_LOG_INFO OP_LOGI
#define ASC_CPU_LOG_WARNING OP_LOGW
#define ASC_CPU_LOG_ERROR ::npusim::LogError
#define OP_LOGE_WITHOUT_REPORT OP_LOGE
#define AlogRecord(module, type, level, ...) ((level) >= DLOG_ERROR ? ::npusim::LogError(__VA_ARGS__) : (void)0)
#define OpLogSub(module, level, name, ...) ((level) >= DLOG_ERROR ? OP_LOGE(name, __VA_ARGS__) : (void)0)

#define OP_CHECK_IF(condition, log, leave) \
    do {                                   \
        if (condition) {                   \
            log;                           \
            leave;                         \
        }                                  \
    } while (0)
#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer) \
    OP_CHECK_IF((pointer) == nullptr, OP_LOGE(context, "%s is null", #pointer), return ge::GRAPH_FAILED)
