// What a read gave, kept until its schedule makes it due again.
#pragma once

#include <optional>
#include <vector>

#include "collectors/sampling/schedule.h"

namespace verbscope {

// The outcome of a read, whether its function returns a Result or a Partial.
template <class T>
struct Reading {
  std::optional<T> value;
  std::vector<Error> errors;

  bool was_attempted() const { return value || errors.empty() || errors.front().was_attempted; }
};

template <class T>
Reading<T> reading_of(Result<T> result) {
  if (result) return {.value = std::move(*result)};
  return {.errors = {std::move(result.error())}};
}

template <class T>
Reading<T> reading_of(Partial<T> partial) {
  return {std::move(partial.value), std::move(partial.errors)};
}

template <class T>
Reading<T> reading_of(Reading<T> reading) {
  return reading;
}

template <class T>
class Cached {
 public:
  explicit Cached(Cadence cadence) : schedule_(cadence) {}

  bool is_due(TimePoint now, const Fingerprint& key = {}) const { return schedule_.is_due(now, key); }
  void make_due() { schedule_.make_due(); }

  // A failure replaces the value, because a figure that may be wrong is left out.
  void store(TimePoint now, const Fingerprint& key, Reading<T> reading) {
    if (!reading.was_attempted() && reading_.value && schedule_.still_serves(now, key)) return;
    schedule_.record(now, key, reading.errors);
    reading_ = std::move(reading);
  }

  const std::optional<T>& value() const { return reading_.value; }
  const std::vector<Error>& errors() const { return reading_.errors; }
  const Schedule& schedule() const { return schedule_; }

 private:
  Schedule schedule_;
  Reading<T> reading_;
};

}  // namespace verbscope
