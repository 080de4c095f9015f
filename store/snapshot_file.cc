#include "store/snapshot_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/files.h"
#include "store/decoder.h"
#include "store/encoder.h"

namespace verbscope {
namespace {

Unexpected too_large(const std::string& path) {
  return fail(ErrorKind::Malformed,
              fmt::format("{} is too large: the limit is {} MiB. Check that it is the right file.", path,
                          kMaxSnapshotBytes >> 20));
}

using ZlibFile = std::unique_ptr<gzFile_s, decltype(&gzclose)>;

// It reads a plain file as well as a compressed one. Null on an error.
ZlibFile through_zlib(const Descriptor& file, const char* mode) {
  return {gzdopen(fcntl(file.get(), F_DUPFD_CLOEXEC, 0), mode), gzclose};
}

// Ends early at an error or at the size limit. The file may be a pipe, whose size shows only by reading it.
class LimitedReader {
 public:
  LimitedReader(const Descriptor& file, const std::string& path)
      : file_(through_zlib(file, "r")), path_(path) {
    if (!file_) outcome_ = fail_errno(errno, "read", path);
    struct stat status {};
    if (fstat(file.get(), &status) == 0 && std::cmp_greater(status.st_size, kMaxSnapshotBytes))
      outcome_ = too_large(path);
  }

  size_t read_some(std::span<char> buffer) {
    if (!outcome_ || has_ended_) return 0;
    const int length = gzread(file_.get(), buffer.data(), static_cast<unsigned>(buffer.size()));
    if (length < 0) {
      int kind = Z_OK;
      gzerror(file_.get(), &kind);
      outcome_ = kind == Z_ERRNO
                     ? fail_errno(errno, "read", path_)
                     : fail(ErrorKind::Malformed, path_ + " is a damaged gzip file. Copy it again.");
      return 0;
    }
    has_ended_ = length == 0;
    bytes_read_ += static_cast<size_t>(length);
    if (bytes_read_ > kMaxSnapshotBytes) outcome_ = too_large(path_);
    return static_cast<size_t>(length);
  }

  // Reads what is left, so that an endless file is called too large whatever it starts with.
  Result<void> finish() {
    std::vector<char> buffer(size_t{64} << 10);
    while (read_some(buffer) > 0) {
    }
    return outcome_;
  }

 private:
  ZlibFile file_;
  const std::string& path_;
  size_t bytes_read_ = 0;
  bool has_ended_ = false;
  Result<void> outcome_;
};

}  // namespace

std::string encode_snapshot(const NodeState& state) {
  // It is measured first, because a string that grows holds its text twice while it moves.
  size_t bytes = 0;
  encode_document({kFormatKey, kSnapshotFormat}, state,
                  [&bytes](std::string_view piece) { bytes += piece.size(); });
  std::string text;
  text.reserve(bytes);
  encode_document({kFormatKey, kSnapshotFormat}, state, [&text](std::string_view piece) { text += piece; });
  return text;
}

Result<NodeState> decode_snapshot(std::string_view text) { return decode_in_pieces(reader_of(text)); }

Result<void> write_snapshot(const Descriptor& file, const std::string& name, const NodeState& state,
                            bool compressed) {
  ZlibFile output = through_zlib(file, compressed ? "w1" : "wT");
  if (!output) return fail_errno(errno, "write", name);
  size_t bytes = 0;
  int error = 0;
  encode_document({kFormatKey, kSnapshotFormat}, state, [&](std::string_view piece) {
    bytes += piece.size();
    if (error != 0 || bytes > kMaxSnapshotBytes) return;
    if (gzfwrite(piece.data(), 1, piece.size(), output.get()) < piece.size()) error = errno;
  });
  if (gzclose(output.release()) != Z_OK && error == 0) error = errno;
  if (error != 0) return fail_errno(error, "write", name);
  if (bytes <= kMaxSnapshotBytes) return {};
  return fail(ErrorKind::Budget,
              fmt::format("cannot write {}: a snapshot may have {} MiB at most. Leave some "
                          "devices out with devices.exclude.",
                          name, kMaxSnapshotBytes >> 20));
}

Result<void> save_snapshot(const std::string& path, const NodeState& state, Readers readers,
                           bool compressed) {
  const auto write = [&](const Descriptor& file) {
    return write_snapshot(file, path, state, compressed || path.ends_with(".gz"));
  };
  return write_atomically(path, write, readers);
}

Result<NodeState> load_snapshot(const std::string& path) {
  return open_file(path).and_then([&](const Descriptor& file) { return read_snapshot(file, path); });
}

Result<NodeState> read_snapshot(const Descriptor& file, const std::string& name) {
  LimitedReader reader(file, name);
  auto state = decode_in_pieces([&reader](std::span<char> buffer) { return reader.read_some(buffer); });
  if (const auto read = reader.finish(); !read) return fail(read.error());
  if (!state) return fail(state.error().kind, name + " " + state.error().message);
  return state;
}

}  // namespace verbscope
