// Reading and writing files, with errors that name them.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/count.h"
#include "base/result.h"

namespace verbscope {

// The size of the host's memory pages.
uint64_t page_bytes();

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_;
};

Result<Descriptor> open_file(const std::string& path, int extra_flags = 0);

// A kernel file of any length.
Result<std::string> read_file(const std::string& path);

// A one-line attribute, trimmed. It takes a single read, as each may cost a firmware command.
Result<std::string> read_attribute(const std::string& path);
Result<uint64_t> read_number(const std::string& path, int base = 10);

// The bytes of a file that a user gave. One that is longer than `max_bytes` is refused.
Result<std::string> read_document(const std::string& path, size_t max_bytes);
Result<std::string> read_document(const Descriptor& file, const std::string& path, size_t max_bytes);

// For a file too long to hold.
Result<void> for_each_line(const std::string& path, const std::function<void(std::string_view)>& visit);

struct FolderEntry {
  std::string name;
  uint64_t inode = 0;
  bool is_folder = false;

  bool operator==(const FolderEntry&) const = default;
};

// Sorted by name.
Result<std::vector<FolderEntry>> list_folder(const std::string& path);
// For a folder whose absence is no fault. Any other error is added to `errors`.
std::vector<FolderEntry> list_optional_folder(const std::string& folder, std::vector<Error>& errors);
// For a folder whose absence or refusal is no fault.
inline std::vector<FolderEntry> entries_or_none(const std::string& path) {
  return list_folder(path).value_or(std::vector<FolderEntry>());
}

// The last part of a link's text, which holds even if the link dangles. Empty if it is no link.
std::string link_name(const std::string& path);

// Of the file that `path` leads to. Empty if there is none.
Count inode_of(const std::string& path);
inline bool exists(const std::string& path) { return inode_of(path).has_value(); }

// Whether the path is one such as /dev/stdout or /dev/fd/3.
bool names_own_descriptor(std::string_view path);

// Who may read a new file beside its owner, as far as the umask allows.
enum class Readers { Everybody, Group };

// A reader sees the old content or the new, never a part, however many write at once. A device or a pipe is
// simply written to. Drafts of the same file that killed writers left behind are removed.
Result<void> write_atomically(const std::string& path, std::string_view content,
                              Readers readers = Readers::Everybody);

// The same, for content that is too large to hold.
Result<void> write_atomically(const std::string& path,
                              const std::function<Result<void>(const Descriptor&)>& write, Readers readers);

template <class T>
std::optional<T> if_known(const Result<T>& result) {
  return result ? std::optional<T>(*result) : std::nullopt;
}

}  // namespace verbscope
