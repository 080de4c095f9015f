#include "collectors/snapshot/file.h"

#include <fmt/core.h>

#include <bit>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>

#include "collectors/base/files.h"
#include "collectors/base/text.h"
#include "collectors/snapshot/fields.h"
#include "collectors/snapshot/sanitize.h"

namespace verbscope {
namespace {

using Json = nlohmann::json;

constexpr const char* kFormatKey = "verbscope_snapshot";
constexpr int kMaxDepth = 16;

template <class T>
concept Optional = requires(T value) {
  value.has_value();
};

template <class T>
concept PerResource = requires(T value) {
  value.values;
};

struct BadField : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct LaterName : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Unknown and empty fields are left out, and so are the zeros of a table by resource.
template <class T>
Json encode(const T& value) {
  Json json;
  if constexpr (Record<const T>) {
    json = Json::object();
    for_each_field(value, [&](const char* key, const auto& field) {
      if (Json item = encode(field); !item.is_null()) json[key] = std::move(item);
    });
  } else if constexpr (Optional<T>) {
    if (value) json = encode(*value);
  } else if constexpr (PerResource<T>) {
    for (const Resource resource : kResources) {
      if (value[resource]) json[std::string(name_of(resource))] = encode(value[resource]);
    }
  } else if constexpr (std::same_as<T, Histogram>) {
    for (const auto& [key, count] : value) json[std::to_string(key)] = count;
  } else if constexpr (std::is_enum_v<T>) {
    json = name_of(value);
  } else if constexpr (std::is_arithmetic_v<T> || std::same_as<T, std::string>) {
    json = value;
  } else {
    for (const auto& item : value) json.push_back(encode(item));
  }
  return json;
}

void expect(bool holds, std::string_view key, std::string_view kind) {
  if (!holds) throw BadField(fmt::format("\"{}\" is not {}", key, kind));
}

template <class Enum>
Enum decode_name(const Json& json, std::string_view key, size_t names) {
  expect(json.is_string(), key, "text");
  for (size_t index = 0; index < names; ++index) {
    const auto value = static_cast<Enum>(index);
    if (json.get_ref<const std::string&>() == name_of(value)) return value;
  }
  throw LaterName(std::string(key));
}

void decode(const Json& json, std::string_view key, Collector& value) {
  value = decode_name<Collector>(json, key, kCollectors.size());
}

void decode(const Json& json, std::string_view key, Cause& value) {
  value = decode_name<Cause>(json, key, kCauseNames.size());
}

void decode(const Json& json, std::string_view key, CountMethod& value) {
  value = decode_name<CountMethod>(json, key, kCountMethodNames.size());
}

void decode(const Json& json, std::string_view key, bool& value) {
  expect(json.is_boolean(), key, "true or false");
  value = json.get<bool>();
}

void decode(const Json& json, std::string_view key, double& value) {
  constexpr double kLargest = 1e11;  // Later than any real time, and safe to turn into a clock's ticks.
  expect(json.is_number() && json.get<double>() >= 0 && json.get<double>() < kLargest, key,
         "a number in range");
  value = json.get<double>();
}

void decode(const Json& json, std::string_view key, std::string& value) {
  expect(json.is_string(), key, "text");
  value = json.get<std::string>();
}

template <std::unsigned_integral T>
void decode(const Json& json, std::string_view key, T& value) {
  expect(json.is_number_unsigned() && json.get<uint64_t>() <= std::numeric_limits<T>::max(), key, "a count");
  value = json.get<T>();
}

void decode(const Json& json, std::string_view key, Histogram& value) {
  expect(json.is_object(), key, "an object");
  for (const auto& [text, count] : json.items()) {
    const Count number = parse_number(text);
    expect(number.has_value(), key, "keyed by numbers");
    decode(count, key, value[number.value_or(0)]);
  }
}

template <class T>
requires std::is_class_v<T>
void decode(const Json& json, std::string_view key, T& value) {
  const auto decode_member = [&json](std::string_view name, auto& member) {
    const auto found = json.find(name);
    if (found != json.end() && !found->is_null()) decode(*found, name, member);
  };
  if constexpr (Optional<T>) {
    value = typename T::value_type{};
    decode(json, key, *value);
  } else if constexpr (Record<T>) {
    expect(json.is_object(), key, "an object");
    for_each_field(value, decode_member);
  } else if constexpr (PerResource<T>) {
    expect(json.is_object(), key, "an object");
    for (const Resource resource : kResources) decode_member(name_of(resource), value[resource]);
  } else {
    expect(json.is_array(), key, "a list");
    for (const Json& item : json) {
      // Else a few bytes of "{}," would each become a record of a kilobyte.
      expect(!item.is_object() || !item.empty(), key, "a list of filled objects");
      decode(item, key, value.emplace_back());
    }
  }
}

// Each '[' would cost a list. The parser could tell the depth through a callback, but is quadratic with one.
bool is_shallow(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size() && depth <= kMaxDepth; ++at) {
    const char c = text[at];
    if (c == '\\') ++at;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    if (c == '[' || c == '{') ++depth;
    if (c == ']' || c == '}') --depth;
  }
  return depth <= kMaxDepth;
}

// What the analysis takes for granted.
void check(const Snapshot& snapshot) {
  const uint64_t page = snapshot.host.page_bytes;
  expect(std::has_single_bit(page) && page >= 4096 && page <= (1U << 20), "page_bytes", "a page size");
  std::set<std::string_view> names;
  for (const Device& device : snapshot.devices) {
    expect(!device.name.empty() && names.insert(device.name).second, "devices", "a list of distinct names");
  }
  std::set<Pid> pids;
  for (const Process& process : snapshot.processes) {
    expect(pids.insert(process.pid).second, "processes", "a list of distinct pids");
  }
}

}  // namespace

std::string encode_snapshot(const Snapshot& snapshot) {
  Json json = encode(snapshot);
  json[kFormatKey] = kSnapshotFormat;
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

Result<Snapshot> decode_snapshot(std::string_view text) {
  constexpr std::string_view kFix = "Copy it again, or make a new one with `verbscope snapshot FILE`.";
  try {
    expect(is_shallow(text), "the file", "nested as a snapshot is");
    const Json json = Json::parse(text);
    if (!json.contains(kFormatKey)) {
      return fail(Cause::Malformed, "is not a snapshot. Make one with `verbscope snapshot FILE`.");
    }
    uint64_t format = 0;
    decode(json[kFormatKey], kFormatKey, format);
    if (format > kSnapshotFormat) {
      return fail(
          Cause::Malformed,
          fmt::format("has format {}, newer than format {} of this release. Upgrade verbscope to read it.",
                      format, kSnapshotFormat));
    }
    Snapshot snapshot;
    decode(json, "the file", snapshot);
    repair_text(snapshot);
    check(snapshot);
    return snapshot;
  } catch (const Json::parse_error& error) {
    const bool cut = error.byte > text.size();
    return fail(Cause::Malformed, cut ? fmt::format("is cut short after {} bytes. {}", text.size(), kFix)
                                      : fmt::format("is not valid JSON at byte {}. {}", error.byte, kFix));
  } catch (const Json::exception&) {
    return fail(Cause::Malformed, fmt::format("is damaged: a number is out of range. {}", kFix));
  } catch (const LaterName& key) {
    return fail(
        Cause::Malformed,
        fmt::format("has a {} that this release does not know. Upgrade verbscope to read it.", key.what()));
  } catch (const BadField& error) {
    return fail(Cause::Malformed, fmt::format("is damaged: {}. {}", error.what(), kFix));
  }
}

Result<void> save_snapshot(const std::string& path, const Snapshot& snapshot) {
  const std::string text = encode_snapshot(snapshot);
  if (text.size() > kMaxSnapshotBytes) {
    return fail(Cause::Budget, fmt::format("cannot write {}: a snapshot may have {} MiB at most. Leave some "
                                           "devices out with devices.exclude.",
                                           path, kMaxSnapshotBytes >> 20));
  }
  return write_atomically(path, text);
}

Result<Snapshot> load_snapshot(const std::string& path) {
  const auto text = read_document(path, kMaxSnapshotBytes);
  if (!text) return fail(text.error());
  auto snapshot = decode_snapshot(*text);
  if (!snapshot) return fail(snapshot.error().cause, path + " " + snapshot.error().message);
  return snapshot;
}

}  // namespace verbscope
