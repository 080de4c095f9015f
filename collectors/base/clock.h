// Time, and the allowance of it that growing work gets.
#pragma once

#include <chrono>
#include <ctime>

namespace verbscope {

using Clock = std::chrono::steady_clock;
using Duration = Clock::duration;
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
  explicit Budget(Duration allowance) : end_(Clock::now() + allowance) {}
  bool spent() const { return Clock::now() >= end_; }

 private:
  Clock::time_point end_;
};

// Paces something that is too dear to do in every sample.
class Pace {
 public:
  // True at first, and then once a period.
  bool take_turn(Duration period) {
    const auto now = Clock::now();
    if (started_ && now - last_ < period) return false;
    started_ = true;
    last_ = now;
    return true;
  }

 private:
  bool started_ = false;
  Clock::time_point last_;
};

}  // namespace verbscope
