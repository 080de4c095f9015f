// Time, and the allowance of it that growing work gets.
#pragma once

#include <chrono>
#include <ctime>

namespace verbscope {

using SteadyClock = std::chrono::steady_clock;
using TimePoint = SteadyClock::time_point;
using Duration = SteadyClock::duration;
using Seconds = std::chrono::duration<double>;

inline double unix_time() { return Seconds(std::chrono::system_clock::now().time_since_epoch()).count(); }

// Of the whole agent.
inline Seconds cpu_time() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

class Budget {
 public:
  explicit Budget(Duration allowance) : end_(SteadyClock::now() + allowance) {}
  bool spent() const { return SteadyClock::now() >= end_; }

 private:
  TimePoint end_;
};

// Paces something that is too dear to do in every sample.
class Pace {
 public:
  // True at first, and then once a period.
  bool take_turn(Duration period) {
    const auto now = SteadyClock::now();
    if (started_ && now - last_ < period) return false;
    started_ = true;
    last_ = now;
    return true;
  }

 private:
  bool started_ = false;
  TimePoint last_;
};

}  // namespace verbscope
