// Writes a document as JSON, piece by piece. A JSON tree of a large snapshot would take ten times its size.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <nlohmann/json.hpp>
#include <string_view>

#include "model/fields.h"
#include "store/format.h"

namespace verbscope {

template <class T>
bool is_left_out(const T& value, Written written) {
  if constexpr (Optional<T>) {
    return !value;
  } else if constexpr (List<T> || std::same_as<T, Histogram>) {
    return value.empty();
  } else if constexpr (PerResource<T>) {
    return value == T();
  } else if constexpr (HasFields<const T>) {
    bool is_blank = written == Written::UnlessBlank;
    for_each_field(value, [&](std::string_view, const auto& field, auto...) {
      is_blank = is_blank && is_left_out(field, Written::UnlessBlank);
    });
    return is_blank;
  } else {
    return written == Written::UnlessBlank && value == T();
  }
}

class Encoder {
 public:
  explicit Encoder(const std::function<void(std::string_view)>& write) : write_(write) {}

  template <class T>
  void add_document(Format format, const T& document) {
    open("{");
    add_member(format.key, format.number);
    add_members(document);
    close("}\n");
  }

 private:
  void open(std::string_view bracket) {
    write_(bracket);
    is_first_ = true;
  }

  void close(std::string_view bracket) {
    write_(bracket);
    is_first_ = false;
  }

  void separate() {
    if (!std::exchange(is_first_, false)) write_(",");
  }

  // Keys are the program's own words or numbers, so they need no escapes.
  template <class T>
  void add_member(std::string_view key, const T& value, Written written = Written::Always) {
    if (is_left_out(value, written)) return;
    separate();
    write_("\"");
    write_(key);
    write_("\":");
    add(value);
  }

  template <class T>
  void add_members(const T& object) {
    if constexpr (PerResource<T>) {
      for (const Resource resource : kResources)
        add_member(name_of(resource), object[resource], Written::UnlessBlank);
    } else if constexpr (std::same_as<T, Histogram>) {
      for (const auto& [value, count] : object) add_member(fmt::format_int(value).c_str(), count);
    } else {
      for_each_field(object, [this](std::string_view key, const auto& field, auto... written) {
        this->add_member(key, field, written...);
      });
    }
  }

  template <class T>
  void add(const T& value) {
    if constexpr (Optional<T>) {
      if (value) add(*value);
    } else if constexpr (List<T>) {
      open("[");
      for (const auto& item : value) {
        separate();
        add(item);
      }
      close("]");
    } else if constexpr (HasFields<const T> || PerResource<T> || std::same_as<T, Histogram>) {
      open("{");
      add_members(value);
      close("}");
    } else if constexpr (std::is_enum_v<T>) {
      add(name_of(value));
    } else if constexpr (std::unsigned_integral<T> && !std::same_as<T, bool>) {
      write_(fmt::format_int(value).c_str());  // Nearly all values are these, and this allocates nothing.
    } else {
      write_(nlohmann::json(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
    }
  }

  const std::function<void(std::string_view)>& write_;
  bool is_first_ = true;  // In the innermost open list or object.
};

// Any type that has a for_each_field() can be a document.
template <class Document>
void encode_document(Format format, const Document& document,
                     const std::function<void(std::string_view)>& write) {
  Encoder(write).add_document(format, document);
}

}  // namespace verbscope
