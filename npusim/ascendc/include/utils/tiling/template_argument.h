// Tiling keys that stand for a kernel's template arguments. The lists go to npusim/ascendc/template_keys.py as text.
#pragma once

#include "npusim/host.h"
#include "npusim/type_numbers.h"

#define ASCENDC_TPL_AIV_ONLY 0
#define ASCENDC_TPL_AIC_ONLY 1
#define ASCENDC_TPL_MIX_AIV_1_0 4
#define ASCENDC_TPL_MIX_AIC_1_0 5
#define ASCENDC_TPL_MIX_AIC_1_1 6
#define ASCENDC_TPL_MIX_AIC_1_2 7
#define ASCENDC_TPL_AICORE 8
#define ASCENDC_TPL_VECTORCORE 9
#define ASCENDC_TPL_MIX_AICORE 10
#define ASCENDC_TPL_MIX_VECTOR_CORE 11
#define ASCENDC_TPL_1_BW 1
#define ASCENDC_TPL_2_BW 2
#define ASCENDC_TPL_4_BW 4
#define ASCENDC_TPL_8_BW 8
#define ASCENDC_TPL_UI_RANGE 0
#define ASCENDC_TPL_UI_LIST 1
#define ASCENDC_TPL_UI_MIX 2
#define ASCENDC_TPL_INPUT(index) input index
#define ASCENDC_TPL_OUTPUT(index) output index

#define ASCENDC_TPL_UINT_DECL(name, ...) (uint, name, __VA_ARGS__)
#define ASCENDC_TPL_BOOL_DECL(name, ...) (number, name, 1, __VA_ARGS__)
#define ASCENDC_TPL_DTYPE_DECL(name, ...) (number, name, 8, __VA_ARGS__)
#define ASCENDC_TPL_FORMAT_DECL(name, ...) (number, name, 8, __VA_ARGS__)
#define ASCENDC_TPL_DATATYPE_DECL(name, ...) (type, name, 8, __VA_ARGS__)
#define ASCENDC_TPL_KERNEL_TYPE_DECL(name, ...) (cores, name, 8, __VA_ARGS__)
#define ASCENDC_TPL_UINT_SEL(name, ...) (uint, name, 0, __VA_ARGS__)
#define ASCENDC_TPL_BOOL_SEL ASCENDC_TPL_BOOL_DECL
#define ASCENDC_TPL_DTYPE_SEL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_FORMAT_SEL ASCENDC_TPL_FORMAT_DECL
#define ASCENDC_TPL_DATATYPE_SEL ASCENDC_TPL_DATATYPE_DECL
#define ASCENDC_TPL_SHARED_KERNEL_TYPE_SEL ASCENDC_TPL_KERNEL_TYPE_DECL
#define ASCENDC_TPL_KERNEL_TYPE_SEL(...) (cores, , 0, __VA_ARGS__)
#define ASCENDC_TPL_TILING_STRUCT_SEL(name, ...) (struct, name, 0)
#define ASCENDC_TPL_DETERMINISTIC_SEL(...)
#define ASCENDC_TPL_ARGS_SEL(...) __VA_ARGS__;

#define NPUSIM_AS_TEXT(...) #__VA_ARGS__
#ifdef __NPU_HOST__
#define ASCENDC_TPL_ARGS_DECL(type, ...)                \
    [[maybe_unused]] static const int npusim_declared = \
        ::npusim::Host("host.tiler.set_text", +"declared", +NPUSIM_AS_TEXT(__VA_ARGS__))
#define ASCENDC_TPL_SEL(...)                            \
    [[maybe_unused]] static const int npusim_selected = \
        ::npusim::Host("host.tiler.set_text", +"selected", +NPUSIM_AS_TEXT(__VA_ARGS__))
#else
#define ASCENDC_TPL_ARGS_DECL(...)
#define ASCENDC_TPL_SEL(...)
#endif

namespace npusim {

template <class... Values>
uint64_t TemplateKey(Values... values)
{
    return HostValue<uint64_t>("host.tiler.template_key", static_cast<uint64_t>(values)...);
}

} // namespace npusim

#define GET_TPL_TILING_KEY(...) ::npusim::TemplateKey(__VA_ARGS__)
#define ASCENDC_TPL_SEL_PARAM(context, ...) (context)->SetTilingKey(GET_TPL_TILING_KEY(__VA_ARGS__))
