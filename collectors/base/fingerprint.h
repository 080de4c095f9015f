// Tells whether a sequence of numbers has changed, without keeping it.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace verbscope {

class Fingerprint {
 public:
  Fingerprint& add(std::initializer_list<uint64_t> numbers) {
    for (const uint64_t number : numbers) {
      state_ = (state_ ^ number) * 0x9e3779b97f4a7c15U;
      state_ ^= state_ >> 29;
    }
    return *this;
  }

  bool operator==(const Fingerprint&) const = default;

 private:
  uint64_t state_ = 1;
};

}  // namespace verbscope
