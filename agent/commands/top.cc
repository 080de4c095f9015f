// `verbscope top`

// The macros of ncurses would replace names such as `move` and `erase`.
#define NCURSES_NOMACROS
#include <curses.h>
#include <unistd.h>
#include <mutex>
#include <thread>

#include <clocale>
#include <memory>

#include "agent/commands/filter_flags.h"
#include "agent/log.h"
#include "agent/render/terminal.h"
#include "agent/top/frame.h"
#include "agent/top/screen.h"

namespace verbscope {
namespace {

// Takes the samples of `top` on a thread of its own, so that the keys answer while a sample takes long.
class Feed {
 public:
  // With `saved`, that report is the only frame.
  Feed(Invocation invocation, std::optional<Report> saved);

  // Null until the first sample has been taken.
  std::shared_ptr<const Frame> latest() const;

 private:
  void run(const std::stop_token& stop);
  void publish(Frame frame);

  Invocation invocation_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Frame> latest_;
  std::jthread thread_;
};

constexpr Duration kRefresh = std::chrono::seconds(2);

Feed::Feed(Invocation invocation, std::optional<Report> saved) : invocation_(std::move(invocation)) {
  if (saved) {
    publish({std::move(*saved), Origin::Replay});
  } else {
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  }
}

std::shared_ptr<const Frame> Feed::latest() const {
  const std::lock_guard lock(mutex_);
  return latest_;
}

void Feed::publish(Frame frame) {
  auto shared = std::make_shared<const Frame>(std::move(frame));
  const std::lock_guard lock(mutex_);
  latest_.swap(shared);
}

void Feed::run(const std::stop_token& stop) {
  const Settings& settings = invocation_.settings;
  TrafficMeter meter(settings.sampler, stop);
  LiveState live(invocation_, stop);
  Clock clock;
  for (Wakeup never; !stop.stop_requested();) {
    const Seconds before = clock.cpu_time();
    CurrentState current = live.read();
    Frame frame{std::move(current.report), current.origin};
    frame.lacks_privilege = frame.origin == Origin::Host && drop_denials_of_ordinary_user(frame.report);
    frame.throughput = meter.measure(frame.report);
    if (stop.stop_requested()) return;
    const bool is_first = latest() == nullptr;
    publish(std::move(frame));
    // On a very large node the samples thin out, to take a tenth of a core. The first costs more than most.
    constexpr int kPausePerSample = 10;
    const Duration cost = std::chrono::round<Duration>(clock.cpu_time() - before);
    const Duration pause =
        std::max(std::min(kRefresh, settings.interval), is_first ? cost : cost * kPausePerSample);
    clock.sleep_until(clock.now() + pause, never, stop);
  }
}

bool has_terminal() { return isatty(STDIN_FILENO) == 1 && isatty(STDOUT_FILENO) == 1; }

std::optional<TopKey> key_for(int code) {
  static const std::map<int, TopKey> kKeys{
      {KEY_UP, TopKey::Up},      {'k', TopKey::Up},           {KEY_DOWN, TopKey::Down},
      {'j', TopKey::Down},       {KEY_PPAGE, TopKey::PageUp}, {KEY_NPAGE, TopKey::PageDown},
      {KEY_HOME, TopKey::Home},  {KEY_END, TopKey::End},      {'\n', TopKey::Toggle},
      {' ', TopKey::Toggle},     {KEY_RIGHT, TopKey::Open},   {KEY_LEFT, TopKey::Close},
      {'s', TopKey::NextSort},   {'S', TopKey::PreviousSort}, {'r', TopKey::Reverse},
      {'d', TopKey::NextDevice}, {'?', TopKey::Help},         {'h', TopKey::Help}};
  const auto found = kKeys.find(code);
  return found == kKeys.end() ? std::nullopt : std::optional(found->second);
}

// The terminal, through ncurses, which restores it also when a signal ends or stops the program.
class CursesTerminal {
 public:
  struct Input {
    std::optional<TopKey> key;  // Empty if none came in time, or if only the size has changed.
    bool quits = false;
  };

  static Result<std::unique_ptr<CursesTerminal>> open() {
    if (!has_terminal()) {
      return fail(
          ErrorKind::Absent,
          "top needs a terminal. Use `ssh -t` or `kubectl exec -it`, or run `verbscope status` instead.");
    }
    std::setlocale(LC_CTYPE, "");  // NOLINT(concurrency-mt-unsafe): there is one thread yet.
    SCREEN* screen = newterm(nullptr, stdout, stdin);
    if (screen == nullptr)
      return fail(ErrorKind::Absent,
                  "the terminal type in TERM is not known here. Run `TERM=xterm verbscope top`.");
    return std::make_unique<CursesTerminal>(screen);
  }

  explicit CursesTerminal(SCREEN* screen) : screen_(screen), has_colour_(wants_colour() && has_colors()) {
    constexpr int kMillisecondsToWait = 250;
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    wtimeout(stdscr, kMillisecondsToWait);
    if (!has_colour_) return;
    start_color();
    use_default_colors();
    constexpr short kUsersBackground = -1;
    init_pair(static_cast<short>(Tone::Good), COLOR_GREEN, kUsersBackground);
    init_pair(static_cast<short>(Tone::Warning), COLOR_YELLOW, kUsersBackground);
    init_pair(static_cast<short>(Tone::Critical), COLOR_RED, kUsersBackground);
  }

  CursesTerminal(const CursesTerminal&) = delete;
  CursesTerminal& operator=(const CursesTerminal&) = delete;

  ~CursesTerminal() {
    endwin();
    delscreen(screen_);
  }

  ScreenSize size() const {
    set_term(screen_);
    return {static_cast<size_t>(COLS), static_cast<size_t>(LINES)};
  }

  void draw(const std::vector<ScreenLine>& lines) const {
    werase(stdscr);
    int row = 0;
    for (const ScreenLine& line : lines) {
      const attr_t emphasis = line.emphasis == Emphasis::Heading  ? A_BOLD
                              : line.emphasis == Emphasis::Cursor ? A_REVERSE
                                                                  : A_NORMAL;
      wmove(stdscr, row++, 0);
      // Outside a UTF-8 locale, ncurses spells other characters out, and the line before may have run over.
      wclrtoeol(stdscr);
      wattr_set(stdscr, emphasis, has_colour_ ? static_cast<short>(line.tone) : short{0}, nullptr);
      waddstr(stdscr, line.text.c_str());
    }
    wrefresh(stdscr);
  }

  // Waits a moment for a key.
  Input read() const {
    set_term(screen_);
    const int code = wgetch(stdscr);
    // Under nohup, no signal tells that the terminal has gone.
    return {key_for(code), code == 'q' || code == 'Q' || !has_terminal()};
  }

 private:
  SCREEN* screen_;
  bool has_colour_;
};

void show_until_quit(const CursesTerminal& terminal, const Feed& feed, TopChoices choices) {
  // On a very large node a screen takes long to make, so it is made only when something on it can change.
  std::tuple<std::shared_ptr<const Frame>, size_t, size_t, time_t> drawn;
  for (CursesTerminal::Input input; !input.quits; input = terminal.read()) {
    const std::shared_ptr<const Frame> frame = feed.latest();
    if (frame == nullptr) {
      terminal.draw({{"verbscope top is taking its first sample. Press q to quit."}});
      continue;
    }
    const ScreenSize size = terminal.size();
    const double now = unix_time();
    const auto due = std::tuple(frame, size.columns, size.lines, static_cast<time_t>(now));
    if (input.key) apply_key(*input.key, *frame, choices);
    if (std::exchange(drawn, due) != due || input.key)
      terminal.draw(screen_lines(*frame, choices, size, now));
  }
}

class TopCommand final : public FilteredCommand {
  CommandHelp help() const override {
    return {
        .name = "top",
        .operands = kOperands,
        .summary = "Watch devices, owners, traffic and failures as they change",
        .example = "top",
        .details = "Press ? for the keys, and q to quit. The traffic counters are read only while it runs."};
  }

  ExitCode run(const Invocation& invocation) const override {
    std::optional<Report> saved;
    if (!invocation.replay.empty()) {
      auto current = current_state(invocation);
      if (!current) return complain(current.error(), kBadUsage);
      saved = std::move(current->report);
    }
    const auto terminal = CursesTerminal::open();
    if (!terminal) return complain(terminal.error(), kBadUsage);
    silence_log();  // The log's lines would run through the screen, which shows the same.
    const Feed feed(invocation, std::move(saved));
    show_until_quit(**terminal, feed, {.filter = filter()});
    return kSuccess;
  }
};

}  // namespace

std::unique_ptr<Command> top_command() { return std::make_unique<TopCommand>(); }

}  // namespace verbscope
