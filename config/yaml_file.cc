#include "config/yaml_file.h"

#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>

#include <sstream>

#include "base/text.h"
#include "config/values.h"

namespace verbscope {
namespace {

// YAML::Load ignores all documents but the first, and YAML::LoadAll never ends on a stray comma.
class SecondDocumentGuard final : public YAML::EventHandler {
 public:
  static void check(const std::string& text) {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    SecondDocumentGuard guard;
    while (parser.HandleNextDocument(guard)) {
    }
  }

 private:
  void OnDocumentStart(const YAML::Mark& mark) override {
    if (++documents_ > 2) refuse_at(mark);  // One more, if empty, is only a closing `---`.
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& /*mark*/, YAML::anchor_t /*anchor*/) override {}
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t /*anchor*/) override { content(mark); }
  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                const std::string& /*value*/) override {
    content(mark);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                       YAML::EmitterStyle::value /*style*/) override {
    content(mark);
  }
  void OnSequenceEnd() override {}
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t /*anchor*/,
                  YAML::EmitterStyle::value /*style*/) override {
    content(mark);
  }
  void OnMapEnd() override {}

  void content(const YAML::Mark& mark) const {
    if (documents_ > 1) refuse_at(mark);
  }
  [[noreturn]] static void refuse_at(const YAML::Mark& mark) {
    throw YAML::RepresentationException(
        mark, "this is outside the first YAML document; remove the `---` or stray text before it.");
  }

  int documents_ = 0;
};

// YAML counts a lone carriage return as a line break. The library does not, so a comment that ends in one
// would take in the keys after it. In UTF-16, a zero stands between a carriage return and its line feed.
std::string with_line_feeds(std::string text) {
  for (size_t at = text.find('\r'); at != std::string::npos; at = text.find('\r', at + 1)) {
    const size_t next = text.find_first_not_of('\0', at + 1);
    if (next == std::string::npos || text[next] != '\n') text[at] = '\n';
  }
  return text;
}

}  // namespace

Result<void> read_yaml(const std::string& text, const std::string& name,
                       const std::function<void(const YAML::Node&)>& read) {
  const auto at = [&](const YAML::Exception& error, std::string_view advice) {
    return fail(ErrorKind::Malformed, fmt::format("{}:{}: {}{}", name, std::max(error.mark.line, 0) + 1,
                                                  printable(error.msg), advice));
  };
  const std::string lines = with_line_feeds(text);
  try {
    SecondDocumentGuard::check(lines);
    read(YAML::Load(lines));
    return {};
  } catch (const YAML::ParserException& error) {
    return at(error,
              ". This is not valid YAML: indent with spaces, and quote a value that begins with * or [, or "
              "has a {.");
  } catch (const YAML::Exception& error) {
    return at(error, "");
  }
}

void refuse(const YAML::Node& place, const std::string& message) {
  throw YAML::RepresentationException(place.Mark(), message);
}

std::string name_of_key(const YAML::Node& key) {
  if (!key.IsScalar()) refuse(key, "a key is missing or is not plain text; write `key: value`.");
  std::string name = lower_case(trim(key.Scalar()));
  std::ranges::replace(name, '-', '_');
  return name;
}

void refuse_unknown(const YAML::Node& key, const std::string& name, const std::set<std::string>& known) {
  // A colon with no space after it makes the value, which may be a password, a part of the key.
  const size_t colon = name.find(':');
  const std::string shown = colon == std::string::npos ? name : name.substr(0, colon + 1) + "...";
  refuse(key, fmt::format("unknown key \"{:.80}\"; the keys here are {}.", printable(shown),
                          fmt::join(known, ", ")));
}

void for_each_entry(const YAML::Node& place, const YAML::Node& section, const ReadEntry& read) {
  // A full disk or a template that found no values leaves such a section, and it would ask for nothing.
  if (section.IsNull() || (section.IsMap() && section.size() == 0)) {
    refuse(place,
           fmt::format("{} has nothing in it, as if the file were cut short. Fill it in, or remove it.",
                       name_of_key(place)));
  }
  if (!section.IsMap()) refuse(place, "expected lines of `key: value`, indented below their section's name.");
  for (const auto& entry : section) read(entry.first, entry.second);
}

void read_section(const YAML::Node& place, const YAML::Node& section,
                  const std::map<std::string, ReadEntry>& readers, const std::set<std::string>& unsupported) {
  std::set<std::string> known;
  for (const auto& [name, read] : readers) known.insert(name);
  std::set<std::string> seen;
  for_each_entry(place, section, [&](const YAML::Node& key, const YAML::Node& value) {
    const std::string name = name_of_key(key);
    if (unsupported.contains(name)) {
      refuse(key, fmt::format("verbscope does not support {}; remove it. The keys here are {}.", name,
                              fmt::join(known, ", ")));
    }
    if (!known.contains(name)) refuse_unknown(key, name, known);
    if (!seen.insert(name).second) refuse(key, name + " is set twice; keep one.");
    readers.at(name)(key, value);
  });
}

void read_idle_switch(const YAML::Node& key, const YAML::Node& value) {
  parse_scalar(key, value, name_of_key(key), parse_switch);
}

}  // namespace verbscope
