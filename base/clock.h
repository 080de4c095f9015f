// Units of time, and the time that a piece of work may take.
#pragma once

#include <algorithm>
#include <chrono>
#include <ctime>
#include <utility>

namespace verbscope {

using SteadyClock = std::chrono::steady_clock;
using TimePoint = SteadyClock::time_point;
using Duration = SteadyClock::duration;
using Seconds = std::chrono::duration<double>;

inline double unix_time() { return Seconds(std::chrono::system_clock::now().time_since_epoch()).count(); }

inline Seconds time_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

// Of the whole agent.
inline Seconds cpu_time() { return time_on(CLOCK_PROCESS_CPUTIME_ID); }

// A budget runs on the real clock, also in tests, because it bounds real work.
class Budget {
 public:
  explicit Budget(Duration allowance) : end_(SteadyClock::now() + allowance) {}
  bool spent() const { return SteadyClock::now() >= end_; }

 private:
  TimePoint end_;
};

// A token bucket, which begins full and may be overdrawn.
class Allowance {
 public:
  Allowance(double most, double each_second, TimePoint now)
      : most_(most), each_second_(each_second), left_(most), filled_(now) {}

  double left_at(TimePoint now) {
    left_ = std::min(most_, left_ + Seconds(now - std::exchange(filled_, now)).count() * each_second_);
    return left_;
  }
  void spend(double amount) { left_ -= amount; }

 private:
  double most_;
  double each_second_;
  double left_;
  TimePoint filled_;
};

}  // namespace verbscope
