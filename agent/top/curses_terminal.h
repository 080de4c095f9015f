// The terminal of `top`, through ncurses, which restores it also when a signal ends or stops the program.
#pragma once

#include <memory>

#include "agent/top/screen.h"

struct screen;

namespace verbscope {

class CursesTerminal {
 public:
  struct Input {
    std::optional<TopKey> key;  // Empty if none came in time, or if only the size has changed.
    bool quits = false;
  };

  static Result<std::unique_ptr<CursesTerminal>> open();

  explicit CursesTerminal(::screen* screen);
  CursesTerminal(const CursesTerminal&) = delete;
  CursesTerminal& operator=(const CursesTerminal&) = delete;
  ~CursesTerminal();

  ScreenSize size() const;
  void draw(const std::vector<ScreenLine>& lines) const;

  // Waits a moment for a key.
  Input read() const;

 private:
  ::screen* screen_;
  bool has_colour_;
};

}  // namespace verbscope
