#include "tests/unit/support/tree.h"

#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace verbscope {

namespace fs = std::filesystem;

Tree::Tree() : root_(fs::temp_directory_path() / "verbscope-XXXXXX") {
  if (mkdtemp(root_.data()) == nullptr) throw std::runtime_error("cannot make " + root_);
}

Tree::~Tree() {
  std::error_code ignored;
  fs::remove_all(root_, ignored);
}

std::string Tree::prepare(const std::string& name) const {
  fs::create_directories(fs::path(path(name)).parent_path());
  return path(name);
}

std::string Tree::write(const std::string& name, std::string_view text) const {
  std::ofstream(path(".draft"), std::ios::binary) << text;
  fs::rename(path(".draft"), prepare(name));
  return path(name);
}

void Tree::folder(const std::string& name) const { fs::create_directories(path(name)); }

void Tree::link(const std::string& name, const std::string& target) const {
  remove(name);
  fs::create_symlink(target, prepare(name));
}

void Tree::remove(const std::string& name) const { fs::remove_all(path(name)); }

void Tree::hang(const std::string& name) const {
  remove(name);
  if (mkfifo(prepare(name).c_str(), 0600) != 0) throw std::runtime_error("cannot make " + name);
}

void Tree::release(const std::string& name, std::string_view text) const {
  std::ofstream pipe(path(name));
  write(name, text);
  pipe << text;
}

}  // namespace verbscope
