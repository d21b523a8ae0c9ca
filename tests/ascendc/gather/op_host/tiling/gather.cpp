// Each y[i] gets the last element of x[i], plus its count and the first element of `offset`.
#include "graph/operator_reg.h"
#include "log/log.h"
#include "register/op_def.h"
#include "register/tilingdata_base.h"

REG_OP(Gather).DYNAMIC_INPUT(x, TensorType({DT_INT32})).OP_END_FACTORY_REG(Gather)

namespace optiling {

BEGIN_TILING_DATA_DEF(GatherTiling)
TILING_DATA_FIELD_DEF_ARR(int64_t, 4, counts)
END_TILING_DATA_DEF
REGISTER_TILING_DATA_CLASS(Gather, GatherTiling)

static ge::graphStatus Tile(gert::TilingContext* context)
{
    GatherTiling tiling;
    tiling.SetDataPtr(context->GetRawTilingData()->GetData());
    size_t count = 0;
    for (; context->GetDynamicInputShape(0, count) != nullptr; ++count) {
        tiling.get_counts()[count] = context->GetDynamicInputTensor(0, count)->GetShapeSize();
    }
    OP_CHECK_IF(context->GetInputShape(count) != context->GetRequiredInputShape(1) || count == 0,
                OP_LOGE(context, "no tensors"), return ge::GRAPH_FAILED);
    context->GetRawTilingData()->SetDataSize(tiling.GetDataSize());
    return context->SetBlockDim(1);
}

} // namespace optiling

struct Gather : ops::OpDef {
    explicit Gather(const char* name) : OpDef(name)
    {
        Input("x").ParamType(ops::DYNAMIC).DataType({ge::DT_INT32});
        Input("offset").DataType({ge::DT_INT32});
        Output("y").ParamType(ops::DYNAMIC).DataType({ge::DT_INT32});
        AICore().SetTiling(optiling::Tile);
    }
};
OP_ADD(Gather);
