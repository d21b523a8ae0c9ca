// A call in a state, as words.
#pragma once

#include <string.h>

#include <vector>

#include "context.h"

namespace npusim {

class Key {
public:
    // With the call's name and site.
    void Start(const Exchange& exchange, uint64_t state)
    {
        const size_t depth = exchange.chain.depth;
        uint64_t folded = 0;
        for (size_t i = 0; i < depth; ++i) {
            words_[i] = exchange.chain.addresses[i];
            folded = Fold(folded, words_[i]);
        }
        size_ = depth;
        hash_ = folded;
        Add(state, reinterpret_cast<uint64_t>(exchange.name), depth);
    }

    template <class... Parts>
    void Add(Parts... parts)
    {
        uint64_t* next = words_ + size_;
        uint64_t folded = 0;
        ((*next++ = parts, folded = Fold(folded, parts)), ...);
        size_ += sizeof...(parts);
        hash_ = Mix(hash_, folded);
    }

    uint64_t Hash() const { return hash_; }
    std::vector<uint64_t> Words() const { return {words_, words_ + size_}; }
    bool Is(const std::vector<uint64_t>& other) const
    {
        return other.size() == size_ && memcmp(other.data(), words_, size_ * sizeof(uint64_t)) == 0;
    }

private:
    static uint64_t Fold(uint64_t folded, uint64_t word) { return (folded << 13 | folded >> 51) + word; }

    size_t size_;
    uint64_t hash_;
    uint64_t words_[3 + kMostFrames + 4 * kMostValues];
};

// reads.cpp. True if it has answered the call; `key` is its to use.
bool ReadConstant(Context& context, Key& key);

} // namespace npusim
