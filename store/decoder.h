// Reads a document from JSON as it arrives, holding neither the whole text nor a JSON tree. Any type that has
// a for_each_field() can be a document.
#pragma once

#include <functional>
#include <limits>
#include <span>
#include <stdexcept>
#include <variant>

#include "base/result.h"
#include "base/text.h"
#include "model/fields.h"
#include "store/format.h"

namespace verbscope {

// Fills some of the buffer, and returns how much. 0 is the end.
using ReadSome = std::function<size_t(std::span<char>)>;

// As decode_document(), and checks what the analysis takes for granted.
Result<NodeState> decode_in_pieces(const ReadSome& read_some);

// Consumes `text`, which must outlive the reader.
ReadSome reader_of(std::string_view& text);

constexpr size_t number_of_names(Collector /*any*/) { return kCollectors.size(); }
constexpr size_t number_of_names(ErrorKind /*any*/) { return kErrorKindNames.size(); }
constexpr size_t number_of_names(CountMethod /*any*/) { return kCountMethodNames.size(); }
constexpr size_t number_of_names(QueueSource /*any*/) { return kQueueSourceNames.size(); }
constexpr size_t number_of_names(LimitKind /*any*/) { return kLimitKindNames.size(); }
constexpr size_t number_of_names(Scope /*any*/) { return kScopeNames.size(); }
constexpr size_t number_of_names(Launcher /*any*/) { return kLauncherNames.size(); }
constexpr size_t number_of_names(EventSource /*any*/) { return kEventSourceNames.size(); }
constexpr size_t number_of_names(EventOutcome /*any*/) { return kOutcomeNames.size(); }
constexpr size_t number_of_names(GapReason /*any*/) { return kGapReasonNames.size(); }
constexpr size_t number_of_names(DeviceChange /*any*/) { return kDeviceChangeNames.size(); }
constexpr size_t number_of_names(FirmwareState /*any*/) { return kFirmwareStateNames.size(); }
constexpr size_t number_of_names(Evidence /*any*/) { return kEvidenceNames.size(); }

namespace decoding {

struct BadField : std::runtime_error {
  // Reads: "KEY" is not KIND.
  BadField(std::string_view key, std::string_view kind);
};

enum class Opening { Object, List };

// A JSON value, or the bracket with which it begins. A negative number is a double.
using Token = std::variant<std::nullptr_t, bool, uint64_t, double, std::string_view, Opening>;

// What is left to do for a value after its first token. Without `read_member`, its members are skipped.
struct Rest {
  std::function<Rest(std::string_view key, const Token&)> read_member;
  size_t bytes_per_member = 0;
  std::function<void()> drop_last_member;  // Only a list can do without one.
  std::function<void()> close;
  bool is_understood = true;  // False for a name from a later release, and for an object that has one.
};

template <class T>
T expect(const Token& token, std::string_view key, std::string_view kind) {
  if (const T* value = std::get_if<T>(&token)) return *value;
  throw BadField(key, kind);
}

void expect_opening(Opening wanted, const Token& token, std::string_view key);
uint64_t expect_count(const Token& token, std::string_view key, uint64_t most);
double expect_number(const Token& token, std::string_view key);
Rest histogram_from_json(Histogram& histogram, std::string_view key, const Token& token);

template <class Enum>
std::optional<Enum> value_named(std::string_view name) {
  for (size_t index = 0; index < number_of_names(Enum()); ++index) {
    if (name == name_of(static_cast<Enum>(index))) return static_cast<Enum>(index);
  }
  return std::nullopt;
}

// Begins to read `value` from `token`. Throws a BadField that names `key` if the token is of another type.
template <class T>
Rest from_json(T& value, std::string_view key, const Token& token) {
  if constexpr (Optional<T>) {
    // An unknown name leaves an optional field empty, and the object around it is still understood.
    if constexpr (std::is_enum_v<typename T::value_type>) {
      value = value_named<typename T::value_type>(expect<std::string_view>(token, key, "text"));
    } else {
      return from_json(value.emplace(typename T::value_type()), key, token);
    }
  } else if constexpr (std::is_enum_v<T>) {
    const auto named = value_named<T>(expect<std::string_view>(token, key, "text"));
    if (!named) return {.is_understood = false};
    value = *named;
  } else if constexpr (List<T>) {
    expect_opening(Opening::List, token, key);
    value.clear();
    return {.read_member = [&value, key](
                               std::string_view,
                               const Token& item) { return from_json(value.emplace_back(), key, item); },
            .bytes_per_member = sizeof(typename T::value_type),
            .drop_last_member = [&value] { value.pop_back(); },
            .close = [&value] { value.shrink_to_fit(); }};
  } else if constexpr (std::same_as<T, Histogram>) {
    return histogram_from_json(value, key, token);
  } else if constexpr (HasFields<T> || PerResource<T>) {
    expect_opening(Opening::Object, token, key);
    return {.read_member = [&value](std::string_view wanted, const Token& member) {
      Rest rest;
      const auto consider = [&](std::string_view name, auto& field, auto...) {
        if (name == wanted) rest = from_json(field, name, member);
      };
      if constexpr (PerResource<T>) {
        for (const Resource resource : kResources) consider(name_of(resource), value[resource]);
      } else {
        for_each_field(value, consider);
      }
      return rest;
    }};
  } else if constexpr (std::same_as<T, bool>) {
    value = expect<bool>(token, key, "true or false");
  } else if constexpr (std::same_as<T, std::string>) {
    value = printable(expect<std::string_view>(token, key, "text"));
  } else if constexpr (std::same_as<T, double>) {
    value = expect_number(token, key);
  } else {
    value = static_cast<T>(expect_count(token, key, std::numeric_limits<T>::max()));
  }
  return {};
}

Result<void> parse(const ReadSome& read_some, Format format, const Rest& outside);

}  // namespace decoding

// All text in the result is printable. An error's message goes after the name of the file. Reading may stop
// before the end.
template <class Document>
Result<Document> decode_document(Format format, const ReadSome& read_some) {
  Document document;
  const auto read_document = [&document](std::string_view /*key*/, const decoding::Token& token) {
    return decoding::from_json(document, "the file", token);
  };
  return decoding::parse(read_some, format, {.read_member = read_document}).map([&] {
    return std::move(document);
  });
}

}  // namespace verbscope
