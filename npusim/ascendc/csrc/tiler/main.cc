// The main of an operator's host code: runs its tiling function once. npusim/ascendc/operators/calling.py lays out
// the request.
#include <deque>

#include "register/op_impl_registry.h"

namespace {

// Its type, or -1 if it is absent; its data; its rank; and its dimensions.
const gert::Tensor* ReadTensor(const int64_t*& word)
{
    static std::deque<gert::Tensor> tensors;
    const int64_t type = *word++;
    if (type < 0) {
        return nullptr;
    }
    gert::Tensor& tensor = tensors.emplace_back();
    tensor.type = static_cast<ge::DataType>(type);
    tensor.data = reinterpret_cast<const void*>(*word++);
    for (int64_t left = *word++; left > 0; --left) {
        tensor.shape.shape.AppendDim(*word++);
    }
    return &tensor;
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
        if (context.declared.emplace_back(ReadTensor(word)) != nullptr) {
            context.inputs.push_back(context.declared.back());
        }
    }
    for (int64_t left = *word++; left > 0; --left) {
        context.outputs.push_back(ReadTensor(word));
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
    npusim::Host("host.tiler.tiled", context.key, context.blocks, context.workspaces[0], context.clearsOutputs,
                 context.data.GetData(), std::min(context.data.GetDataSize(), context.data.GetCapacity()));
    return 0;
}
