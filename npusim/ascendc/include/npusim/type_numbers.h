// The graph engine's types and formats as macros, which an operator's kernel tests with #if.
#pragma once

#define C_DT_FLOAT 0
#define C_DT_FLOAT16 1
#define C_DT_INT8 2
#define C_DT_INT32 3
#define C_DT_UINT8 4
#define C_DT_INT16 6
#define C_DT_UINT16 7
#define C_DT_UINT32 8
#define C_DT_INT64 9
#define C_DT_UINT64 10
#define C_DT_DOUBLE 11
#define C_DT_BOOL 12
#define C_DT_COMPLEX64 16
#define C_DT_BF16 27
#define C_DT_UNDEFINED 28
#define C_DT_INT4 29
#define C_DT_COMPLEX32 33
#define C_DT_HIFLOAT8 34
#define C_DT_FLOAT8_E5M2 35
#define C_DT_FLOAT8_E4M3FN 36
#define C_FORMAT_NCHW 0
#define C_FORMAT_NHWC 1
#define C_FORMAT_ND 2
#define C_FORMAT_NC1HWC0 3
#define C_FORMAT_FRACTAL_Z 4
#define C_FORMAT_FRACTAL_NZ 29

// Elsewhere these are members of the enumerations of ge.
#ifdef NPUSIM_OPERATOR_KERNEL
#define DT_FLOAT C_DT_FLOAT
#define DT_FLOAT16 C_DT_FLOAT16
#define DT_INT8 C_DT_INT8
#define DT_INT32 C_DT_INT32
#define DT_UINT8 C_DT_UINT8
#define DT_INT16 C_DT_INT16
#define DT_UINT16 C_DT_UINT16
#define DT_UINT32 C_DT_UINT32
#define DT_INT64 C_DT_INT64
#define DT_UINT64 C_DT_UINT64
#define DT_DOUBLE C_DT_DOUBLE
#define DT_BOOL C_DT_BOOL
#define DT_COMPLEX64 C_DT_COMPLEX64
#define DT_BF16 C_DT_BF16
#define DT_UNDEFINED C_DT_UNDEFINED
#define DT_INT4 C_DT_INT4
#define DT_COMPLEX32 C_DT_COMPLEX32
#define DT_HIFLOAT8 C_DT_HIFLOAT8
#define DT_FLOAT8_E5M2 C_DT_FLOAT8_E5M2
#define DT_FLOAT8_E4M3FN C_DT_FLOAT8_E4M3FN
#define FORMAT_NCHW C_FORMAT_NCHW
#define FORMAT_NHWC C_FORMAT_NHWC
#define FORMAT_ND C_FORMAT_ND
#define FORMAT_NC1HWC0 C_FORMAT_NC1HWC0
#define FORMAT_FRACTAL_Z C_FORMAT_FRACTAL_Z
#define FORMAT_FRACTAL_NZ C_FORMAT_FRACTAL_NZ
#endif
