#include "agent/http/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <new>

#include "collectors/base/text.h"

namespace verbscope {
namespace {

const Bytef* bytes_of(std::string_view text) { return reinterpret_cast<const Bytef*>(text.data()); }

void append_little_endian(std::string& out, uint64_t value, int bytes) {
  for (; bytes > 0; --bytes, value >>= 8) out += static_cast<char>(value & 0xff);
}

}  // namespace

GzipPrefix::GzipPrefix(std::string_view text) : length_(text.size()) {
  constexpr int kWindowBits = 13;  // Lines repeat their neighbours, so a small window and table do.
  constexpr int kGzipWrapper = 16;
  constexpr int kMemoryLevel = 5;
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kWindowBits + kGzipWrapper, kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  stream.next_in = bytes_of(text);
  stream.avail_in = static_cast<uInt>(text.size());
  std::array<char, 8192> chunk;
  do {
    stream.next_out = reinterpret_cast<Bytef*>(chunk.data());
    stream.avail_out = chunk.size();
    deflate(&stream, Z_SYNC_FLUSH);  // Ends on a byte boundary, with the stream still open.
    head_.append(chunk.data(), chunk.size() - stream.avail_out);
  } while (stream.avail_out == 0);
  checksum_ = static_cast<uint32_t>(stream.adler);
  deflateEnd(&stream);
}

// Stored blocks (RFC 1951, 3.2.4), and then the trailer (RFC 1952).
std::string GzipPrefix::finish(std::string_view rest) const {
  const uLong checksum = rest.empty() ? checksum_ : crc32_z(checksum_, bytes_of(rest), rest.size());
  const size_t length = length_ + rest.size();
  std::string tail;
  do {
    const auto block = rest.substr(0, UINT16_MAX);
    rest.remove_prefix(block.size());
    tail += rest.empty() ? '\1' : '\0';
    append_little_endian(tail, block.size(), 2);
    append_little_endian(tail, ~block.size(), 2);
    tail += block;
  } while (!rest.empty());
  append_little_endian(tail, checksum, 4);
  append_little_endian(tail, length, 4);
  return tail;
}

bool accepts_gzip(std::string_view header) {
  for (auto coding : split(header, ',')) {
    if (lower_case(trim(take_until(coding, ';'))) != "gzip") continue;
    take_until(coding, '=');
    const auto quality = trim(coding);
    return quality.empty() || quality.find_first_not_of("0.") != std::string_view::npos;
  }
  return false;
}

}  // namespace verbscope
