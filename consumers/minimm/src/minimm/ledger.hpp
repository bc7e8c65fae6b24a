// The C++ side of minimm: it rounds sizes up, and counts the bytes that are on the device.
#pragma once

#include <cstddef>
#include <unordered_map>

namespace minimm {

class Ledger {
 public:
  static std::size_t aligned(std::size_t size) { return (size + 255) / 256 * 256; }

  void add(void* pointer, std::size_t size) { sizes_[pointer] = size; }
  void remove(void* pointer) { sizes_.erase(pointer); }

  std::size_t total() const {
    std::size_t sum = 0;
    for (auto const& entry : sizes_) sum += entry.second;
    return sum;
  }

 private:
  std::unordered_map<void*, std::size_t> sizes_;
};

}  // namespace minimm
