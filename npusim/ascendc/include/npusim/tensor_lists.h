// An input that is a list of tensors. In GM it is a row of 64-bit words: the byte offset of the pointers; for each
// tensor, its rank in a word's low half and its index in the high half, then its dimensions; and the pointers.
#pragma once

#include "npusim/tensors.h"

namespace AscendC {

template <class T>
class TensorDesc {
public:
    void SetShapeAddr(uint64_t* shapePtr) { shape_ = shapePtr; }
    uint64_t GetDim() const { return rank_; }
    uint64_t GetIndex() const { return index_; }
    uint64_t GetShape(uint32_t offset) const
    {
        Check("dimension", offset, rank_);
        return shape_[offset];
    }
    T* GetDataPtr() const { return data_; }

    // As on the card, the tensor's size is in bytes.
    GlobalTensor<T> GetDataObj() const
    {
        uint64_t size = sizeof(T);
        for (uint32_t axis = 0; axis < rank_; ++axis) {
            size *= shape_[axis];
        }
        GlobalTensor<T> tensor;
        tensor.SetGlobalBuffer(data_, size);
        return tensor;
    }

private:
    friend class ListTensorDesc;

    static void Check(const char* what, uint32_t index, uint32_t count)
    {
        if (index >= count) {
            npusim::Call("ascendc.tensors.outside_list", what, index, count);
        }
    }

    uint32_t rank_ = 0;
    uint32_t index_ = 0;
    uint64_t* shape_ = nullptr;
    T* data_ = nullptr;
};

class ListTensorDesc {
public:
    ListTensorDesc() = default;
    ListTensorDesc(void* data, uint32_t length = ~0U, uint32_t shapeSize = ~0U) { Init(data, length, shapeSize); }

    void Init(void* data, uint32_t = ~0U, uint32_t = ~0U)
    {
        const auto* words = static_cast<const uint64_t*>(data);
        descriptions_ = words + 1;
        pointers_ = reinterpret_cast<const uint64_t*>(static_cast<const char*>(data) + words[0]);
        const uint64_t head = descriptions_[0];
        rank_ = Low(head);
        // A first index other than 0 is the count. Otherwise the last description tells it.
        count_ = High(head) != 0 ? High(head) : High(*(pointers_ - Pitch())) + 1;
    }

    uint32_t GetSize() const { return count_; }

    template <class T>
    T* GetDataPtr(uint32_t index) const
    {
        TensorDesc<T>::Check("tensor", index, count_);
        return reinterpret_cast<T*>(pointers_[index]);
    }

    template <class T>
    void GetDesc(TensorDesc<T>& desc, uint32_t index) const
    {
        desc.data_ = GetDataPtr<T>(index);
        desc.rank_ = rank_;
        desc.index_ = index;
        for (uint32_t axis = 0; axis < rank_; ++axis) {
            desc.shape_[axis] = descriptions_[index * Pitch() + 1 + axis];
        }
    }

private:
    static uint32_t Low(uint64_t word) { return static_cast<uint32_t>(word); }
    static uint32_t High(uint64_t word) { return Low(word >> 32); }
    uint32_t Pitch() const { return 1 + Std::max(rank_, 1U); }

    const uint64_t* descriptions_ = nullptr;
    const uint64_t* pointers_ = nullptr;
    uint32_t rank_ = 0;
    uint32_t count_ = 0;
};

} // namespace AscendC
