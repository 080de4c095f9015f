// What the fuzz targets share. Each defines fuzz().
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace verbscope {

void fuzz(std::string_view input);

inline void require(bool holds) {
  if (!holds) std::abort();
}

}  // namespace verbscope

// NOLINTNEXTLINE(misc-definitions-in-headers): libFuzzer's entry point.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  verbscope::fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
