// The graph engine's element types, formats and status codes.
#pragma once

#include <cstdint>
#include <string>

#define ASCENDC_EXTERN_C extern "C"

namespace ge {

using graphStatus = uint32_t;
using Status = uint32_t;
using char_t = char;
using float32_t = float;
constexpr graphStatus GRAPH_SUCCESS = 0, GRAPH_FAILED = 0xFFFFFFFF, GRAPH_PARAM_INVALID = 50331649;
constexpr Status SUCCESS = 0, FAILED = 0xFFFFFFFF, PARAM_INVALID = 1343225857;
constexpr int64_t UNKNOWN_DIM = -1, UNKNOWN_DIM_NUM = -2;
constexpr int kDataTypeSizeBitOffset = 1000; // the size of a type below a byte is this plus its bits

// Each with its number and its size.
// clang-format off
#define NPUSIM_DATA_TYPES(X) \
    X(DT_FLOAT, 0, 4) X(DT_FLOAT16, 1, 2) X(DT_INT8, 2, 1) X(DT_INT32, 3, 4) X(DT_UINT8, 4, 1) X(DT_INT16, 6, 2) \
    X(DT_UINT16, 7, 2) X(DT_UINT32, 8, 4) X(DT_INT64, 9, 8) X(DT_UINT64, 10, 8) X(DT_DOUBLE, 11, 8) \
    X(DT_BOOL, 12, 1) X(DT_STRING, 13, -1) X(DT_COMPLEX64, 16, 8) X(DT_COMPLEX128, 17, 16) X(DT_QINT8, 18, 1) \
    X(DT_BF16, 27, 2) X(DT_UNDEFINED, 28, -1) X(DT_INT4, 29, 1004) X(DT_UINT1, 30, 1001) X(DT_INT2, 31, 1002) \
    X(DT_UINT2, 32, 1002) X(DT_COMPLEX32, 33, 4) X(DT_HIFLOAT8, 34, 1) X(DT_FLOAT8_E5M2, 35, 1) \
    X(DT_FLOAT8_E4M3FN, 36, 1) X(DT_FLOAT8_E8M0, 37, 1) X(DT_FLOAT4_E2M1, 40, 1004) X(DT_FLOAT4_E1M2, 41, 1004) \
    X(DT_DUAL_SUB_INT8, 14, 1) X(DT_DUAL_SUB_UINT8, 15, 1) X(DT_QINT16, 19, 2) X(DT_QINT32, 20, 4) \
    X(DT_QUINT8, 21, 1) X(DT_QUINT16, 22, 2) X(DT_RESOURCE, 23, 8) X(DT_STRING_REF, 24, -1) X(DT_DUAL, 25, 5) \
    X(DT_VARIANT, 26, 8) X(DT_MAX, 42, -1)
#define NPUSIM_FORMATS(X) \
    X(NCHW, 0) X(NHWC, 1) X(ND, 2) X(NC1HWC0, 3) X(FRACTAL_Z, 4) X(NC1HWC0_C04, 12) X(HWCN, 16) X(NDHWC, 27) X(FRACTAL_ZZ, 28) \
    X(FRACTAL_NZ, 29) X(NCDHW, 30) X(NDC1HWC0, 32) X(FRACTAL_Z_3D, 33) X(RESERVED, 40) X(ALL, 41) X(NULL, 42) \
    X(NCL, 47) X(MAX, 255)
// clang-format on

#define NPUSIM_MEMBER(name, number, size) name = (number),
enum DataType { NPUSIM_DATA_TYPES(NPUSIM_MEMBER) };
#undef NPUSIM_MEMBER
#define NPUSIM_MEMBER(name, number) FORMAT_##name = (number),
enum Format { NPUSIM_FORMATS(NPUSIM_MEMBER) };
#undef NPUSIM_MEMBER

inline int GetSizeByDataType(DataType type)
{
#define NPUSIM_CASE(name, number, size) \
    case name:                          \
        return size;
    switch (type) {
        NPUSIM_DATA_TYPES(NPUSIM_CASE)
    }
#undef NPUSIM_CASE
    return -1;
}

inline int32_t GetPrimaryFormat(int32_t format) { return format & 0xFF; }

class AscendString {
public:
    AscendString(const char* text = "") : text_(text) {}
    const char* GetString() const { return text_.c_str(); }
    size_t GetLength() const { return text_.size(); }

private:
    std::string text_;
};

inline const char* GetFormatName(Format format)
{
#define NPUSIM_CASE(name, number) \
    case FORMAT_##name:           \
        return #name;
    switch (format) {
        NPUSIM_FORMATS(NPUSIM_CASE)
    }
#undef NPUSIM_CASE
    return "RESERVED";
}

struct TypeUtils {
    static AscendString DataTypeToAscendString(DataType type) { return DataTypeToSerialString(type).c_str(); }
    static AscendString FormatToAscendString(Format format) { return FormatToSerialString(format).c_str(); }

    static std::string DataTypeToSerialString(DataType type)
    {
#define NPUSIM_CASE(name, number, size) \
    case name:                          \
        return #name;
        switch (type) {
            NPUSIM_DATA_TYPES(NPUSIM_CASE)
        }
#undef NPUSIM_CASE
        return "UNDEFINED";
    }

    static std::string FormatToSerialString(Format format) { return GetFormatName(format); }

    static bool GetDataTypeLength(DataType type, uint32_t& length)
    {
        length = static_cast<uint32_t>(GetSizeByDataType(type));
        return GetSizeByDataType(type) > 0;
    }
};

} // namespace ge
