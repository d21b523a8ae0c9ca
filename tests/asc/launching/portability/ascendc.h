// Enough of Ascend C to run scalar kernels on the host, and to let vector ones compile.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#define __global__
#define __aicore__
#define __gm__
inline void set_ffts_base_addr(uint64_t) {}
inline int stores_left = 100;  // a loop that never ends must not hang the test

namespace AscendC {
enum class TPosition { VECIN };
struct UnaryRepeatParams { int fields[4]; };
template <typename T> struct LocalTensor { template <typename... A> LocalTensor(A...) {} };
template <typename T, bool = true, typename... A> void Adds(LocalTensor<T>, A...) {}
template <typename... A> void Duplicate(A...) {}
template <typename T> struct GlobalTensor {
  T* data;
  void SetGlobalBuffer(T* address) { data = address; }
  T GetValue(uint64_t index) { return data[index]; }
  void SetValue(uint64_t index, T value) {
    if (--stores_left < 0) throw 0;
    data[index] = value;
  }
};
}  // namespace AscendC
