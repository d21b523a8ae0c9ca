// AscendC::Std, the part of the standard library that a kernel may use.
#pragma once

#include <type_traits>
#include <utility>

#include "npusim/types.h"

namespace AscendC::Std {

using std::add_const, std::add_cv, std::add_pointer, std::add_volatile;
using std::add_const_t, std::add_cv_t, std::add_pointer_t, std::add_volatile_t;
using std::add_lvalue_reference, std::add_lvalue_reference_t, std::add_rvalue_reference, std::add_rvalue_reference_t;
using std::conditional, std::conditional_t, std::decay, std::decay_t, std::enable_if, std::enable_if_t;
using std::declval, std::forward, std::move, std::index_sequence, std::make_index_sequence;
using std::is_array, std::is_class, std::is_const, std::is_function, std::is_pointer, std::is_union, std::is_void;
using std::is_array_v, std::is_class_v, std::is_const_v, std::is_function_v, std::is_pointer_v, std::is_union_v;
using std::is_base_of, std::is_base_of_v, std::is_convertible, std::is_convertible_v, std::is_void_v;
using std::is_integral, std::is_integral_v, std::is_reference, std::is_reference_v;
using std::is_lvalue_reference, std::is_lvalue_reference_v, std::is_rvalue_reference, std::is_rvalue_reference_v;
using std::remove_const, std::remove_cv, std::remove_extent, std::remove_pointer, std::remove_reference;
using std::remove_const_t, std::remove_cv_t, std::remove_extent_t, std::remove_pointer_t, std::remove_reference_t;
using std::remove_volatile, std::remove_volatile_t;

template <class T, T... values>
using IntegerSequence = std::integer_sequence<T, values...>;
template <class T, T count>
using MakeIntegerSequence = std::make_integer_sequence<T, count>;

template <class T>
struct remove_cvref : remove_cv<remove_reference_t<T>> {};
template <class T>
using remove_cvref_t = typename remove_cvref<T>::type;

template <class T, T v>
struct integral_constant : std::integral_constant<T, v> {
    using type = integral_constant;
};
template <bool v>
using bool_constant = integral_constant<bool, v>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;

// Arithmetic on two constants gives a constant.
template <size_t v>
using Int = integral_constant<size_t, v>;
#define NPUSIM_FOLD(sign)                                   \
    template <size_t a, size_t b>                           \
    constexpr Int<(a sign b)> operator sign(Int<a>, Int<b>) \
    {                                                       \
        return {};                                          \
    }
NPUSIM_FOLD(+)
NPUSIM_FOLD(-)
NPUSIM_FOLD(*)
NPUSIM_FOLD(/)
NPUSIM_FOLD(%)
#undef NPUSIM_FOLD

template <class T, class U>
constexpr bool is_same_v = std::is_same_v<T, U>;
template <class T, class U>
struct is_same : bool_constant<is_same_v<T, U>> {};

template <class T, class... Choices>
constexpr bool is_one_of_v = (is_same_v<T, Choices> || ...);
template <class T, class... Choices>
struct is_one_of : bool_constant<is_one_of_v<T, Choices...>> {};

template <class T>
constexpr bool is_floating_point_v = npusim::kIsOneOf<T, half, float, double, long double>;
template <class T>
struct is_floating_point : bool_constant<is_floating_point_v<T>> {};

template <class T, class U>
constexpr auto min(const T& src0, const U& src1)
{
    return src0 < src1 ? src0 : src1;
}
template <class T, class U>
constexpr auto max(const T& src0, const U& src1)
{
    return src0 > src1 ? src0 : src1;
}
template <class T, class U>
constexpr auto ceil_division(const T& num1, const U& num2)
{
    return (num1 + num2 - 1) / num2;
}
template <class T, class U>
constexpr auto ceil_align(const T& num1, const U& num2)
{
    return num2 * ceil_division(num1, num2);
}
template <class T>
T abs(T src)
{
    if constexpr (npusim::kIsFloat<T>) {
        return static_cast<T>(__builtin_fabs(static_cast<double>(src)));
    } else {
        return src < 0 ? -src : src;
    }
}
template <class T>
T sqrt(T src)
{
    static_assert(is_one_of_v<T, float, int64_t>, "the scalar unit takes the root of a float or an int64_t");
    return static_cast<T>(__builtin_sqrtl(src));
}

} // namespace AscendC::Std

namespace npusim {

template <size_t index, class T>
struct Field {
    T value;
};

template <class Indices, class... Types>
struct Fields;
template <size_t... index, class... Types>
struct Fields<std::index_sequence<index...>, Types...> : Field<index, Types>... {
    constexpr Fields() : Field<index, Types>{}... {}
    template <class... Values>
    constexpr explicit Fields(int, Values&&... values) : Field<index, Types>{static_cast<Types>(values)}...
    {
    }

    template <class... Others>
    constexpr void Assign(const Fields<std::index_sequence<index...>, Others...>& other)
    {
        ((Field<index, Types>::value = static_cast<const Field<index, Others>&>(other).value), ...);
    }
};

} // namespace npusim

namespace AscendC::Std {

template <class... Types>
class tuple : public npusim::Fields<std::index_sequence_for<Types...>, Types...> {
public:
    constexpr tuple() = default;
    template <bool any = sizeof...(Types) != 0, enable_if_t<any, int> = 0>
    constexpr tuple(const Types&... values) : tuple::Fields(0, values...)
    {
    }

    template <class... Others>
    constexpr tuple& operator=(const tuple<Others...>& other)
    {
        this->Assign(other);
        return *this;
    }
};
template <class... Types>
tuple(Types...) -> tuple<Types...>;

template <class T>
struct is_tuple : false_type {};
template <class... Types>
struct is_tuple<tuple<Types...>> : true_type {};
template <class T>
constexpr bool is_tuple_v = is_tuple<remove_cvref_t<T>>::value;

template <class T>
struct tuple_size : tuple_size<remove_cvref_t<T>> {};
template <class... Types>
struct tuple_size<tuple<Types...>> : Int<sizeof...(Types)> {};
template <class T>
constexpr size_t tuple_size_v = tuple_size<T>::value;

template <size_t N, class T>
struct tuple_element;
template <size_t N, class... Types>
struct tuple_element<N, tuple<Types...>> {
    using type = __type_pack_element<N, Types...>;
};
template <size_t N, class T>
struct tuple_element<N, const T> : add_const<typename tuple_element<N, T>::type> {};

template <size_t N, class... Types>
constexpr auto& get(tuple<Types...>& t)
{
    return static_cast<npusim::Field<N, __type_pack_element<N, Types...>>&>(t).value;
}
template <size_t N, class... Types>
constexpr auto& get(const tuple<Types...>& t)
{
    return static_cast<const npusim::Field<N, __type_pack_element<N, Types...>>&>(t).value;
}

template <class... Types>
constexpr tuple<Types...> make_tuple(Types... args)
{
    return {args...};
}
template <class... Types>
constexpr tuple<Types&...> tie(Types&... args)
{
    return {args...};
}

struct ignore_t {
    template <class T>
    constexpr const ignore_t& operator=(const T&) const
    {
        return *this;
    }
};
inline constexpr ignore_t ignore;

} // namespace AscendC::Std
