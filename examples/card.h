// The host's side of the C++ examples: a stream, and arrays in the card's memory.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "acl/acl.h"

inline void Check(aclError status)
{
    if (status != ACL_SUCCESS) {
        std::fprintf(stderr, "an acl call failed with %d\n", static_cast<int>(status));
        std::exit(1);
    }
}

struct Card {
    aclrtStream stream = nullptr;
    std::vector<void*> arrays;

    Card()
    {
        Check(aclInit(nullptr));
        Check(aclrtSetDevice(0));
        Check(aclrtCreateStream(&stream));
    }

    ~Card()
    {
        for (void* array : arrays) {
            Check(aclrtFree(array));
        }
        Check(aclrtDestroyStream(stream));
        Check(aclrtResetDevice(0));
        Check(aclFinalize());
    }

    // Room for so many floats. They are undefined until something writes them.
    float* Allocate(size_t count)
    {
        Check(aclrtMalloc(&arrays.emplace_back(), count * sizeof(float), ACL_MEM_MALLOC_HUGE_FIRST));
        return static_cast<float*>(arrays.back());
    }

    float* Upload(const std::vector<float>& values)
    {
        float* array = Allocate(values.size());
        const size_t bytes = values.size() * sizeof(float);
        Check(aclrtMemcpy(array, bytes, values.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE));
        return array;
    }

    // Waits for the kernels that have been launched.
    std::vector<float> Download(const float* array, size_t count) const
    {
        std::vector<float> values(count);
        const size_t bytes = count * sizeof(float);
        Check(aclrtSynchronizeStream(stream));
        Check(aclrtMemcpy(values.data(), bytes, array, bytes, ACL_MEMCPY_DEVICE_TO_HOST));
        return values;
    }
};

// Whole numbers from -50 to 50, so that sums are exact.
inline std::vector<float> Sample(size_t count, size_t seed)
{
    std::vector<float> values(count);
    for (size_t i = 0; i < count; ++i) {
        values[i] = static_cast<float>((i * 37 + seed) % 101) - 50;
    }
    return values;
}

// The program's exit status.
inline int Report(const char* name, bool correct)
{
    std::printf("%s: %s\n", name, correct ? "correct" : "wrong");
    return correct ? 0 : 1;
}
