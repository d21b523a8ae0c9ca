// An operator's prototype for the graph engine. Its OpDef says all that is needed here, so this is dropped.
#pragma once

#include "graph/types.h"

namespace npusim {

struct Prototype {
    constexpr Prototype Next() const { return {}; }
};

} // namespace npusim

#define REG_OP(type) [[maybe_unused]] constexpr auto npusim_prototype_##type = ::npusim::Prototype()
#define INPUT(...) Next()
#define OPTIONAL_INPUT(...) Next()
#define DYNAMIC_INPUT(...) Next()
#define OUTPUT(...) Next()
#define DYNAMIC_OUTPUT(...) Next()
#define ATTR(...) Next()
#define REQUIRED_ATTR(...) Next()
#define DATATYPE(...) Next()
#define OP_END_FACTORY_REG(type) Next();
