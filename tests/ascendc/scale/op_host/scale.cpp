// z = x * factor, plus y if there is one.
#include "log/log.h"
#include "register/op_def_registry.h"
#include "scale_tiling.h"

namespace optiling {

static ge::graphStatus Tile(gert::TilingContext* context)
{
    static int64_t runs = 0;
    const int64_t count = context->GetInputShape(0)->GetStorageShape().GetShapeSize();
    const int64_t blocks = context->GetAttrs()->GetListInt(1)->GetData()[0];
    OP_CHECK_IF(count % (16 * blocks) != 0, OP_LOGE(context, "%ld is ragged", count), return ge::GRAPH_FAILED);
    const uint16_t lengths[] = {static_cast<uint16_t>(count / blocks), 0, 0};
    ScaleTiling tiling;
    tiling.set_factor(*context->GetAttrs()->GetFloat(0));
    tiling.cut.set_lengths(lengths);
    tiling.set_runs(++runs);
    tiling.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
    context->GetRawTilingData()->SetDataSize(static_cast<TilingDef&>(tiling).GetDataSize());
    context->SetBlockDim(blocks);
    context->SetTilingKey(context->GetOptionalInputDesc(1) == nullptr ? 1 : 2);
    const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    context->GetWorkspaceSizes(1)[0] = platform.GetLibApiWorkSpaceSize() + 4 * count;
    return ge::GRAPH_SUCCESS;
}

} // namespace optiling

namespace ops {

class Scale : public OpDef {
public:
    explicit Scale(const char* name) : OpDef(name)
    {
        Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT, ge::DT_FLOAT16}).Format({ge::FORMAT_ND, ge::FORMAT_ND});
        Input("y").ParamType(OPTIONAL).DataType({ge::DT_FLOAT, ge::DT_FLOAT16});
        Output("z").ParamType(REQUIRED).DataType({ge::DT_FLOAT, ge::DT_FLOAT16});
        Attr("factor").Float();
        Attr("blocks").AttrType(OPTIONAL).ListInt({2});
        AICore().SetTiling(optiling::Tile).AddConfig("ascend910b");
    }
};
OP_ADD(Scale);

} // namespace ops
