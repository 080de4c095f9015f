// A temporary folder of files.
#pragma once

#include <string>
#include <string_view>

namespace verbscope {

// Paths are relative to the folder. Missing parents are made.
class Tree {
 public:
  Tree();
  Tree(const Tree&) = delete;
  Tree& operator=(const Tree&) = delete;
  ~Tree();

  std::string path(const std::string& name = "") const { return name.empty() ? root_ : root_ + "/" + name; }

  // Replaces the file in one step, and returns its whole path.
  std::string write(const std::string& name, std::string_view text) const;
  void folder(const std::string& name) const;
  void link(const std::string& name, const std::string& target) const;
  void remove(const std::string& name) const;

  // A file that cannot be opened until it is released.
  void hang(const std::string& name) const;
  void release(const std::string& name, std::string_view text) const;

 private:
  std::string prepare(const std::string& name) const;

  std::string root_;
};

}  // namespace verbscope
