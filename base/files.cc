#include "base/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <filesystem>
#include <memory>
#include <random>

#include "base/text.h"

namespace verbscope {
namespace {

namespace fs = std::filesystem;

constexpr size_t kPageBytes = 4096;

fs::path folder_of(const fs::path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

Result<std::string_view> read_some(const Descriptor& file, const std::string& path,
                                   std::array<char, kPageBytes>& buffer) {
  const ssize_t length = TEMP_FAILURE_RETRY(read(file.get(), buffer.data(), buffer.size()));
  if (length < 0) return fail_errno(errno, "read", path);
  return std::string_view(buffer.data(), static_cast<size_t>(length));
}

// Stops early when `visit` returns false.
template <class Visit>
Result<void> for_each_chunk(const Descriptor& file, const std::string& path, Visit visit) {
  std::array<char, kPageBytes> buffer;
  while (true) {
    const auto chunk = read_some(file, path, buffer);
    if (!chunk) return fail(chunk.error());
    if (chunk->empty() || !visit(*chunk)) return {};
  }
}

Result<void> write_all(const Descriptor& file, std::string_view content, const std::string& path) {
  while (!content.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(file.get(), content.data(), content.size()));
    if (written < 0) return fail_errno(errno, "write", path);
    content.remove_prefix(static_cast<size_t>(written));
  }
  return {};
}

// The file that `path` stands for: a link is written through, not replaced. In a shared folder such as /tmp
// another user may have planted the link, so the kernel's rule for fs.protected_symlinks is applied here.
Result<fs::path> write_target(const std::string& path) {
  struct stat link {};
  if (lstat(path.c_str(), &link) != 0 || !S_ISLNK(link.st_mode)) return fs::path(path);
  struct stat folder {};
  if (stat(folder_of(path).c_str(), &folder) != 0) return fail_errno(errno, "write", path);
  constexpr mode_t kShared = S_ISVTX | S_IWOTH;
  if ((folder.st_mode & kShared) == kShared && link.st_uid != geteuid() && link.st_uid != folder.st_uid) {
    return fail(ErrorKind::Denied,
                fmt::format("cannot write {}: it is another user's link in a shared folder. "
                            "Remove it, or pick another name",
                            path));
  }
  std::error_code dangles;
  auto target = fs::canonical(path, dangles);
  return dangles ? fs::path(path) : target;
}

// New content is written to TARGET.NUMBER.tmp, and then renamed. Its writer holds a lock on that file, and
// the kernel drops the lock when the writer dies: so a draft that is not locked is abandoned.
struct Draft {
  std::string path;
  Descriptor file;
};

bool is_draft_of(const fs::path& target, const fs::path& name) {
  const std::string number = name.stem().extension();
  return name.extension() == ".tmp" && name.stem().stem() == target.filename() && !number.empty() &&
         parse_number(number.substr(1));
}

void remove_abandoned_drafts(const fs::path& target) {
  const fs::path folder = folder_of(target);
  for (const FolderEntry& entry : entries_or_none(folder)) {
    if (!entry.name.ends_with(".tmp") || !is_draft_of(target, entry.name)) continue;
    const fs::path path = folder / entry.name;
    struct stat status {};
    if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid()) continue;
    const auto file = open_file(path, O_NOFOLLOW | O_NONBLOCK);
    if (file && flock(file->get(), LOCK_SH | LOCK_NB) == 0) unlink(path.c_str());
  }
}

Result<Draft> create_draft(const fs::path& target, const std::string& shown_path, Readers readers) {
  constexpr int kAttempts = 10;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    // Not the pid, which others can guess, and which writers in two containers can share.
    const std::string path = fmt::format("{}.{}.tmp", target.string(), std::random_device()());
    Descriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL,
                         readers == Readers::Everybody ? 0644 : 0640));
    if (file.get() < 0) return fail_errno(errno, "write", shown_path);
    // Until the draft is locked, another writer can take it for abandoned and remove it. On a file system
    // that has no locks, no writer removes drafts.
    const bool is_contested = flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (!is_contested && exists(path)) return Draft{path, std::move(file)};
    unlink(path.c_str());
  }
  return fail_errno(EBUSY, "write", shown_path);
}

}  // namespace

uint64_t page_bytes() { return static_cast<uint64_t>(getpagesize()); }

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

Result<Descriptor> open_file(const std::string& path, int extra_flags) {
  const int number = open(path.c_str(), O_RDONLY | O_CLOEXEC | extra_flags);
  if (number < 0) return fail_errno(errno, "read", path);
  return Descriptor(number);
}

Result<std::string> read_file(const std::string& path) { return read_document(path, size_t{1} << 20); }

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
  return fail(ErrorKind::Malformed, fmt::format("{} holds \"{:.40}\", not a number", path, printable(*text)));
}

Result<std::string> read_document(const std::string& path, size_t max_bytes) {
  return open_file(path).and_then(
      [&](const Descriptor& file) { return read_document(file, path, max_bytes); });
}

Result<std::string> read_document(const Descriptor& file, const std::string& path, size_t max_bytes) {
  std::string text;
  const auto done = for_each_chunk(file, path, [&](std::string_view chunk) {
    text += chunk;
    return text.size() <= max_bytes;
  });
  if (!done) return fail(done.error());
  if (text.size() <= max_bytes) return text;
  return fail(ErrorKind::Malformed,
              fmt::format("{} is too large: the limit is {} MiB. Check that it is the right file.", path,
                          max_bytes >> 20));
}

Result<void> for_each_line(const std::string& path, const std::function<void(std::string_view)>& visit) {
  const auto file = open_file(path);
  if (!file) return fail(file.error());
  std::string unfinished;
  auto done = for_each_chunk(*file, path, [&](std::string_view chunk) {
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

bool names_own_descriptor(std::string_view path) {
  return path.starts_with("/dev/std") || path.starts_with("/dev/fd/") || path.starts_with("/proc/self/fd/");
}

Result<void> write_atomically(const std::string& path, std::string_view content, Readers readers) {
  return write_atomically(
      path, [&](const Descriptor& file) { return write_all(file, content, path); }, readers);
}

Result<void> write_atomically(const std::string& path,
                              const std::function<Result<void>(const Descriptor&)>& write, Readers readers) {
  const auto write_and_sync = [&](const Descriptor& file) -> Result<void> {
    if (auto written = write(file); !written) return written;
    if (fdatasync(file.get()) != 0 && errno != EINVAL) return fail_errno(errno, "write", path);
    return {};
  };
  const auto target = write_target(path);
  if (!target) return fail(target.error());
  // The shell has opened a descriptor's file already, perhaps to append to it.
  struct stat status {};
  if (names_own_descriptor(path) || (stat(target->c_str(), &status) == 0 && !S_ISREG(status.st_mode))) {
    const Descriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC | O_APPEND));
    return file.get() < 0 ? fail_errno(errno, "write", path) : write_and_sync(file);
  }

  remove_abandoned_drafts(*target);
  const auto draft = create_draft(*target, path, readers);
  if (!draft) return fail(draft.error());
  auto done = write_and_sync(draft->file);
  if (done && rename(draft->path.c_str(), target->c_str()) != 0) done = fail_errno(errno, "write", path);
  if (!done) unlink(draft->path.c_str());
  return done;
}

std::vector<FolderEntry> list_optional_folder(const std::string& folder, std::vector<Error>& errors) {
  auto entries = list_folder(folder);
  if (!entries && entries.error().kind != ErrorKind::Absent) errors.push_back(entries.error());
  return std::move(entries).value_or(std::vector<FolderEntry>());
}

}  // namespace verbscope
