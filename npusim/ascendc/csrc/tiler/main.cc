// The main of an operator's host code: runs its tiling function once. npusim/ascendc/operators/calling.py lays out
// the request.
#include <deque>

#include "register/tilingdata_base.h"

namespace {

// Their count; then of each, its type, its data, its rank and its dimensions.
size_t ReadTensors(const int64_t*& word, std::vector<const gert::Tensor*>& all)
{
    static std::deque<gert::Tensor> tensors;
    const auto count = static_cast<size_t>(*word++);
    for (size_t i = 0; i < count; ++i) {
        gert::Tensor& tensor = tensors.emplace_back();
        tensor.type = static_cast<ge::DataType>(*word++);
        tensor.data = reinterpret_cast<const void*>(*word++);
        for (int64_t left = *word++; left > 0; --left) {
            tensor.shape.shape.AppendDim(*word++);
        }
        all.push_back(&tensor);
    }
    return count;
}

} // namespace

int main(int, char** arguments)
{
    const auto* word = npusim::HostValue<const int64_t*>("host.tiler.request");
    if (word == nullptr) { // the initialisers have told all that was wanted
        return 0;
    }
    gert::TilingContext context;
    context.name = arguments[0];
    for (int64_t left = *word++; left > 0; --left) {
        const size_t start = context.inputs.size();
        context.declared.push_back({start, ReadTensors(word, context.inputs)});
    }
    for (int64_t left = *word++; left > 0; --left) {
        if (ReadTensors(word, context.outputs) == 0) {
            context.outputs.push_back(nullptr);
        }
    }
    for (int64_t left = *word++; left > 0; --left) {
        context.attributes.values.push_back(reinterpret_cast<const void*>(*word++));
    }
    const npusim::OperatorCode& code = npusim::OperatorCode::Of(context.name);
    if (code.tiling == nullptr) {
        npusim::Host("host.tiler.log_error", +"no tiling function is registered under the operator's name");
        return 1;
    }
    context.compileInfo = code.makeInfo != nullptr ? code.makeInfo() : nullptr;
    if ((code.parse != nullptr && code.parse(&context) != ge::GRAPH_SUCCESS) || code.tiling(&context) != ge::GRAPH_SUCCESS) {
        return 1;
    }
    while (!npusim::BoundTilings().empty()) {
        npusim::Unbind(npusim::BoundTilings().begin()->first);
    }
    npusim::Host("host.tiler.tiled", context.key, context.blocks, context.workspaces[0], context.clearsOutputs,
                 context.data.GetData(), std::min(context.data.GetDataSize(), context.data.GetCapacity()));
    return 0;
}
