// Shapes, strides and coordinates, and TensorTrait, which puts them into a tensor's type.
#pragma once

#include "npusim/positions.h"
#include "npusim/standard.h"

namespace AscendC {

#define NPUSIM_TUPLE(Name)                                     \
    template <class... Types>                                  \
    using Name = Std::tuple<Types...>;                         \
    template <class... Types>                                  \
    constexpr Name<Types...> Make##Name(const Types&... parts) \
    {                                                          \
        return {parts...};                                     \
    }
NPUSIM_TUPLE(Shape)
NPUSIM_TUPLE(Stride)
NPUSIM_TUPLE(Coord)
#undef NPUSIM_TUPLE

} // namespace AscendC

namespace npusim {

namespace Std = AscendC::Std;

// The elements of a shape.
template <size_t axis = 0, class T>
constexpr auto Count(const T& shape)
{
    if constexpr (!Std::is_tuple_v<T>) {
        return shape;
    } else if constexpr (axis + 1 == Std::tuple_size_v<T>) {
        return Count(Std::get<axis>(shape));
    } else {
        return Count(Std::get<axis>(shape)) * Count<axis + 1>(shape);
    }
}

// A single number in place of a tuple counts through it, with the first axis running fastest.
template <size_t axis = 0, class T, class U, class S>
constexpr auto Index(const T& coord, const U& shape, const S& stride)
{
    if constexpr (!Std::is_tuple_v<U>) {
        return coord * stride;
    } else {
        static_assert(Std::tuple_size_v<U> == Std::tuple_size_v<S>, "the shape and the stride differ in rank");
        constexpr bool isLast = axis + 1 == Std::tuple_size_v<U>;
        const auto along = [&](const auto& at) { return Index(at, Std::get<axis>(shape), Std::get<axis>(stride)); };
        if constexpr (Std::is_tuple_v<T>) {
            static_assert(Std::tuple_size_v<U> == Std::tuple_size_v<T>, "the shape and the coordinate differ in rank");
            if constexpr (isLast) {
                return along(Std::get<axis>(coord));
            } else {
                return along(Std::get<axis>(coord)) + Index<axis + 1>(coord, shape, stride);
            }
        } else if constexpr (isLast) {
            return along(coord);
        } else {
            const auto count = Count(Std::get<axis>(shape));
            return along(coord % count) + Index<axis + 1>(coord / count, shape, stride);
        }
    }
}

// The elements that a layout spans: the most that an axis's length times its stride comes to.
template <size_t axis = 0, class U, class S>
constexpr size_t Reach(const U& shape, const S& stride)
{
    if constexpr (!Std::is_tuple_v<U>) {
        return shape * stride;
    } else if constexpr (axis == Std::tuple_size_v<U>) {
        return 0;
    } else {
        return Std::max(Reach(Std::get<axis>(shape), Std::get<axis>(stride)), Reach<axis + 1>(shape, stride));
    }
}

} // namespace npusim

namespace AscendC {

template <class T, class U>
struct Layout {
    static_assert(Std::is_tuple_v<T> && Std::is_tuple_v<U>, "a layout is made of a Shape and a Stride");
    static constexpr size_t size = npusim::Reach(T{}, U{});

    constexpr Layout(const T& shape = {}, const U& stride = {}) : shape_(shape), stride_(stride) {}

    constexpr Layout layout() const { return *this; }
    constexpr uint32_t GetSize() const { return static_cast<uint32_t>(npusim::Reach(shape_, stride_)); }
    template <size_t... I>
    constexpr auto GetShape() const
    {
        return Pick<I...>(shape_);
    }
    template <size_t... I>
    constexpr auto GetStride() const
    {
        return Pick<I...>(stride_);
    }
    template <class S>
    constexpr auto operator()(const S& coord) const
    {
        return npusim::Index(coord, shape_, stride_);
    }

private:
    template <size_t... I, class Whole>
    static constexpr auto Pick(const Whole& whole)
    {
        if constexpr (sizeof...(I) == 0) {
            return whole;
        } else {
            return Std::make_tuple(Std::get<I>(whole)...);
        }
    }

    T shape_;
    U stride_;
};

template <class T, class U>
constexpr Layout<T, U> MakeLayout(const T& shape, const U& stride)
{
    return {shape, stride};
}

template <class T, class U, class S>
constexpr auto Crd2Idx(const T& coord, const U& shape, const S& stride)
{
    return npusim::Index(coord, shape, stride);
}
template <class T, class U, class S>
constexpr auto Crd2Idx(const T& coord, const Layout<U, S>& layout)
{
    return layout(coord);
}

template <class T>
struct is_layout : Std::false_type {};
template <class T, class U>
struct is_layout<Layout<T, U>> : Std::true_type {};
template <class T>
constexpr bool is_layout_v = is_layout<T>::value;

template <class T, TPosition pos = TPosition::GM, class LayoutType = Layout<Shape<>, Stride<>>>
struct TensorTrait {
    using LiteType = T;
    using LiteLayoutType = LayoutType;
    static constexpr TPosition tPos = pos;

    constexpr TensorTrait(const LayoutType& t = {}) : layout_(t) {}

    LayoutType& GetLayout() { return layout_; }
    const LayoutType& GetLayout() const { return layout_; }
    void SetLayout(const LayoutType& t) { layout_ = t; }
    auto GetShape() const { return layout_.GetShape(); }
    auto GetStride() const { return layout_.GetStride(); }

private:
    LayoutType layout_;
};

template <class T, TPosition pos, class LayoutType>
constexpr TensorTrait<T, pos, LayoutType> MakeTensorTrait(const LayoutType& t)
{
    return {t};
}

template <class T>
struct is_tensorTrait : Std::false_type {};
template <class T, TPosition pos, class LayoutType>
struct is_tensorTrait<TensorTrait<T, pos, LayoutType>> : Std::true_type {};
template <class T>
constexpr bool is_tensorTrait_v = is_tensorTrait<T>::value;

// What a tensor of T has besides its address.
template <class T, bool = is_tensorTrait_v<T>>
class BaseTensorTraitTensor {
public:
    using PrimType = T;
};

template <class T>
class BaseTensorTraitTensor<T, true> {
public:
    using PrimType = typename T::LiteType;

    T& GetTensorTrait() { return trait_; }
    const T& GetTensorTrait() const { return trait_; }
    void SetTensorTrait(const T& newTrait) { trait_ = newTrait; }
    const auto& GetLayout() const { return trait_.GetLayout(); }
    auto GetShape() const { return trait_.GetShape(); }
    auto GetStride() const { return trait_.GetStride(); }

private:
    T trait_;
};

// The type of a tensor's elements.
template <class T>
using PrimT = typename BaseTensorTraitTensor<T>::PrimType;

} // namespace AscendC
