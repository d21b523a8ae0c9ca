// Matmul and REGIST_MATMUL_OBJ. What they are depends on whether ASCENDC_CUBE_ONLY is defined before this file.
#pragma once

#include "npusim/matmul/objects.h"

namespace npusim {

inline void InitEach() {}

template <class Object>
void InitEach(Object& object)
{
    object.NpusimTwin();
}

template <class Object, class... Rest>
void InitEach(Object& object, const void* tiling, Rest&&... rest)
{
    object.Init(static_cast<const TCubeTiling*>(tiling));
    InitEach(rest...);
}

// A vector core is served for as long as this lives. On the cube core, the constructor returns once both have left.
class MatmulService {
public:
    template <class... Pairs>
    explicit MatmulService(AscendC::TPipe*, const void* workspace, Pairs&&... pairs)
    {
        UsesVectorUnit();
        Enlist(pairs...);
        hasServed = Call("ascendc.matmul.register", (uint64_t)workspace).As<bool>();
    }
    MatmulService(const MatmulService&) = delete;
    ~MatmulService() { Call("library.matmul.registration.leave"); }

    bool hasServed;

private:
    static void Enlist() {}
    template <class Object, class... Rest>
    static void Enlist(Object& object, const void* tiling = nullptr, Rest&&... rest)
    {
        Call("ascendc.matmul.enlist", object.NpusimTwin(), CubeTilingWords(tiling));
        Enlist(rest...);
    }
};

} // namespace npusim

#if defined(ASCENDC_CUBE_ONLY) && !defined(__DAV_VEC__)
#define NPUSIM_MATMUL_CLASS MatmulImpl
#define REGIST_MATMUL_OBJ(tpipe, workspace, ...) ((void)(tpipe), ::npusim::InitEach(__VA_ARGS__))
#elif defined(ASCENDC_CUBE_ONLY)
#define NPUSIM_MATMUL_CLASS MatmulImpl
#define REGIST_MATMUL_OBJ(tpipe, workspace, ...) return
#else
#define NPUSIM_MATMUL_CLASS MatmulClient
#define REGIST_MATMUL_OBJ(tpipe, workspace, ...)                                 \
    const ::npusim::MatmulService npusim_service(tpipe, workspace, __VA_ARGS__); \
    if (npusim_service.hasServed) {                                              \
        return;                                                                  \
    }
#endif
#define REGIST_MATMUL_OBJ_STATIC REGIST_MATMUL_OBJ
#define REGIST_CUBE_OBJ REGIST_MATMUL_OBJ

namespace AscendC {

NPUSIM_MATMUL_TEMPLATE
using Matmul = NPUSIM_MATMUL_CLASS<A_TYPE, B_TYPE, C_TYPE, BIAS_TYPE, MM_CFG, MM_CB, MATMUL_POLICY>;

} // namespace AscendC
