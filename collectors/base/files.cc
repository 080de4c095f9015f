#include "collectors/base/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utf8.h>

#include <array>
#include <cerrno>
#include <climits>
#include <memory>

#include "collectors/base/text.h"

namespace verbscope {
namespace {

constexpr size_t kPageBytes = 4096;

Result<std::string_view> read_some(const Descriptor& file, const std::string& path,
                                   std::array<char, kPageBytes>& buffer) {
  const ssize_t length = TEMP_FAILURE_RETRY(read(file.get(), buffer.data(), buffer.size()));
  if (length < 0) return fail_errno(errno, "read", path);
  return std::string_view(buffer.data(), static_cast<size_t>(length));
}

// Stops early when `visit` returns false.
template <class Visit>
Result<void> for_each_chunk(const std::string& path, Visit visit) {
  const auto file = open_file(path);
  if (!file) return fail(file.error());
  std::array<char, kPageBytes> buffer;
  while (true) {
    const auto chunk = read_some(*file, path, buffer);
    if (!chunk) return fail(chunk.error());
    if (chunk->empty() || !visit(*chunk)) return {};
  }
}

Result<std::string> read_up_to(const std::string& path, size_t max_bytes) {
  std::string text;
  const auto done = for_each_chunk(path, [&](std::string_view chunk) {
    text += chunk;
    return text.size() <= max_bytes;
  });
  if (!done) return fail(done.error());
  if (text.size() <= max_bytes) return text;
  return fail(Cause::Malformed,
              fmt::format("{} is too large: the limit is {} MiB. Check that it is the right file.", path,
                          max_bytes >> 20));
}

Result<std::string> from_utf16(const std::string& path, std::string_view bytes) {
  const size_t high = bytes.front() == '\xfe' ? 0 : 1;
  std::u16string units;
  for (size_t at = 2; at + 1 < bytes.size(); at += 2) {
    units += static_cast<char16_t>(static_cast<uint8_t>(bytes[at + high]) << 8 |
                                   static_cast<uint8_t>(bytes[at + 1 - high]));
  }
  try {
    return utf8::utf16to8(units);
  } catch (const utf8::exception&) {
    return fail(Cause::Malformed, path + " is not valid UTF-16. Save it as UTF-8.");
  }
}

Result<void> write_all(const std::string& path, int flags, std::string_view content,
                       const std::string& shown) {
  const Descriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC | flags, 0644));
  if (file.get() < 0) return fail_errno(errno, "write", shown);
  while (!content.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(file.get(), content.data(), content.size()));
    if (written < 0) return fail_errno(errno, "write", shown);
    content.remove_prefix(static_cast<size_t>(written));
  }
  if (fdatasync(file.get()) != 0 && errno != EINVAL) return fail_errno(errno, "write", shown);
  return {};
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

Result<Descriptor> open_file(const std::string& path, int extra_flags) {
  const int number = open(path.c_str(), O_RDONLY | O_CLOEXEC | extra_flags);
  if (number < 0) return fail_errno(errno, "read", path);
  return Descriptor(number);
}

Result<std::string> read_file(const std::string& path) { return read_up_to(path, size_t{1} << 20); }

Result<std::string> read_attribute(const std::string& path) {
  const auto file = open_file(path);
  if (!file) return fail(file.error());
  std::array<char, kPageBytes> buffer;
  const auto text = read_some(*file, path, buffer);
  if (!text) return fail(text.error());
  return std::string(trim(*text));
}

Result<uint64_t> read_number(const std::string& path, int base) {
  const auto text = read_attribute(path);
  if (!text) return fail(text.error());
  if (const Count number = parse_number(*text, base)) return *number;
  return fail(Cause::Malformed, fmt::format("{} holds \"{:.40}\", not a number", path, printable(*text)));
}

Result<std::string> read_document(const std::string& path, size_t max_bytes) {
  auto text = read_up_to(path, max_bytes);
  if (!text) return text;
  if (text->starts_with("\xff\xfe") || text->starts_with("\xfe\xff")) return from_utf16(path, *text);
  if (text->starts_with("\xef\xbb\xbf")) text->erase(0, 3);
  return text;
}

Result<void> for_each_line(const std::string& path, const std::function<void(std::string_view)>& visit) {
  std::string unfinished;
  auto done = for_each_chunk(path, [&](std::string_view chunk) {
    unfinished += chunk;
    const size_t whole = unfinished.rfind('\n') + 1;
    for (auto lines = std::string_view(unfinished).substr(0, whole); !lines.empty();) {
      visit(take_until(lines, '\n'));
    }
    unfinished.erase(0, whole);
    return true;
  });
  if (done && !unfinished.empty()) visit(unfinished);
  return done;
}

Result<std::vector<FolderEntry>> list_folder(const std::string& path) {
  const auto close_folder = [](DIR* folder) { closedir(folder); };
  const std::unique_ptr<DIR, decltype(close_folder)> folder(opendir(path.c_str()));
  if (!folder) return fail_errno(errno, "list", path);
  std::vector<FolderEntry> entries;
  while (true) {
    errno = 0;
    const dirent* entry = readdir(folder.get());  // NOLINT(concurrency-mt-unsafe): the stream is not shared.
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..")
      entries.push_back({std::string(name), entry->d_ino, entry->d_type == DT_DIR});
  }
  if (errno != 0) return fail_errno(errno, "list", path);
  std::ranges::sort(entries, {}, &FolderEntry::name);
  return entries;
}

std::string link_name(const std::string& path) {
  std::array<char, PATH_MAX> buffer;
  const ssize_t length = readlink(path.c_str(), buffer.data(), buffer.size());
  const auto parts = split({buffer.data(), static_cast<size_t>(std::max<ssize_t>(length, 0))}, '/');
  return parts.empty() ? std::string() : std::string(parts.back());
}

Count inode_of(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? Count(status.st_ino) : std::nullopt;
}

Result<void> write_atomically(const std::string& path, std::string_view content) {
  // The shell has opened such a file already, perhaps to append to it.
  const bool is_descriptor =
      path.starts_with("/dev/std") || path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/");
  struct stat status {};
  if (is_descriptor || (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)))
    return write_all(path, O_APPEND, content, path);

  // Replace what a link leads to, not the link.
  std::array<char, PATH_MAX> resolved;
  const std::string target = realpath(path.c_str(), resolved.data()) != nullptr ? resolved.data() : path;
  const std::string draft = fmt::format("{}.{}.tmp", target, getpid());
  unlink(draft.c_str());
  auto done = write_all(draft, O_CREAT | O_EXCL, content, path);
  if (done && rename(draft.c_str(), target.c_str()) != 0) done = fail_errno(errno, "write", path);
  if (!done) unlink(draft.c_str());
  return done;
}

}  // namespace verbscope
