// Rounding for tiling functions. A divisor of 0 gives the dividend.
#pragma once

namespace Ops::Base {

template <class T>
T FloorDiv(T x, T y)
{
    return y == 0 ? x : x / y;
}

template <class T>
T CeilDiv(T x, T y)
{
    return y == 0 ? x : x / y + (x % y != 0 && (x > 0) == (y > 0) ? 1 : 0);
}

template <class T>
T FloorAlign(T x, T step)
{
    return FloorDiv(x, step) * step;
}

template <class T>
T CeilAlign(T x, T step)
{
    return CeilDiv(x, step) * step;
}

} // namespace Ops::Base
