// Gzip for a body whose beginning is the same for many requests.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace verbscope {

class GzipPrefix {
 public:
  explicit GzipPrefix(std::string_view text);

  // head() and then finish(rest) are one gzip stream of the text and the rest. The rest is not compressed.
  const std::string& head() const { return head_; }
  std::string finish(std::string_view rest) const;

 private:
  std::string head_;
  uint32_t checksum_ = 0;
  size_t length_;
};

// Whether an Accept-Encoding header allows gzip.
bool accepts_gzip(std::string_view header);

}  // namespace verbscope
