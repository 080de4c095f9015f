#include "config/http_config.h"

#include <fmt/format.h>

#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "config/config_file.h"
#include "config/values.h"
#include "config/yaml_file.h"

namespace verbscope {
namespace {

std::string text_of_entry(const YAML::Node& key, const YAML::Node& value) {
  return *parse_scalar(key, value, name_of_key(key), [](const auto& it) { return Result<std::string>(it); });
}

// Whether it consists of ASCII letters, digits and those signs.
bool is_word(std::string_view text, std::string_view signs) {
  return !text.empty() && std::ranges::all_of(text, [&](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           signs.find(letter) != std::string_view::npos;
  });
}

Result<std::string> parse_server_name(std::string_view text) {
  if (text.empty() || is_word(text, "-_.:")) return std::string(text);
  return fail(ErrorKind::Malformed, "write a host name or an address");
}

// Older versions are never spoken, which is stricter than such a file asks.
Result<bool> parse_needs_tls13(std::string_view text) {
  return parse_choice(text, {"TLS13", "TLS12", "TLS11", "TLS10"}).map([](size_t index) {
    return index == 0;
  });
}

void read_follow_redirects(const YAML::Node& key, const YAML::Node& value) {
  if (*parse_scalar(key, value, name_of_key(key), parse_switch))
    refuse(key, "verbscope follows no redirects. Remove follow_redirects, and give the final URL.");
}

class HttpConfigReader {
 public:
  HttpConfigReader(const std::string& path, ReadNamedFile read_named)
      : folder_(std::filesystem::path(path).parent_path()), read_named_(std::move(read_named)) {}

  HttpConfig read(const YAML::Node& root) && {
    if (!root.IsScalar() && root.size() == 0) return {};
    read_section(root, root,
                 {{"basic_auth", by(&HttpConfigReader::read_basic_auth)},
                  {"authorization", by(&HttpConfigReader::read_authorization)},
                  {"bearer_token", by(&HttpConfigReader::read_bearer_token)},
                  {"bearer_token_file", by(&HttpConfigReader::read_bearer_token)},
                  {"tls_config", by(&HttpConfigReader::read_tls)},
                  {"http_headers", by(&HttpConfigReader::read_headers)},
                  {"follow_redirects", read_follow_redirects},
                  {"enable_http2", read_idle_switch}},
                 {"oauth2", "proxy_url", "no_proxy", "proxy_from_environment", "proxy_connect_header"});
    return std::move(config_);
  }

 private:
  ReadEntry by(void (HttpConfigReader::*member)(const YAML::Node&, const YAML::Node&)) {
    return std::bind_front(member, this);
  }

  std::string content_of(const YAML::Node& key, const std::string& file) const {
    if (contains(file, "-----BEGIN"))
      refuse(key, name_of_key(key) + " takes a path; for the text itself, leave out `_file`.");
    const auto content = read_named_(folder_ / file);
    if (!content) refuse(key, content.error().message + ". A relative path starts at this file's folder.");
    if (trim(*content).empty()) refuse(key, fmt::format("{} is empty; fill it in.", file));
    return std::string(trim(*content));
  }

  // For a key such as `password`, which holds the text, and its twin `password_file`.
  ReadEntry into_text(std::string& target) const {
    return [this, &target](const YAML::Node& key, const YAML::Node& value) {
      const std::string name = name_of_key(key);
      const std::string text = text_of_entry(key, value);
      if (text.empty()) return;
      if (!target.empty()) refuse(key, name + " is given both as text and as a file; keep one.");
      target = name.ends_with("_file") ? content_of(key, text) : text;
    };
  }

  static void require_one_line(const YAML::Node& place, std::string_view text) {
    if (std::ranges::any_of(text, [](unsigned char letter) { return letter < ' ' && letter != '\t'; }))
      refuse(place, name_of_key(place) + " has a line break or a control character in a value; remove it.");
  }

  void add_header(const YAML::Node& place, std::string_view name, std::string_view value) {
    require_one_line(place, trim(value));
    if (trim(value).empty())
      refuse(place, name_of_key(place) + " has an empty value; fill it in, or remove it.");
    config_.headers.push_back(fmt::format("{}: {}", name, trim(value)));
  }

  void claim_login(const YAML::Node& place) {
    if (std::exchange(has_login_, true))
      refuse(place, "keep only one of basic_auth, authorization, bearer_token and bearer_token_file.");
  }

  void read_basic_auth(const YAML::Node& place, const YAML::Node& section) {
    claim_login(place);
    BasicAuth& auth = config_.basic_auth.emplace();
    read_section(place, section,
                 {{"username", into_text(auth.user)},
                  {"username_file", into_text(auth.user)},
                  {"password", into_text(auth.password)},
                  {"password_file", into_text(auth.password)}},
                 {"username_ref", "password_ref"});
    if (auth.user.empty() || contains(auth.user, ":"))
      refuse(place, "basic_auth needs a username, with no colon in it.");
    require_one_line(place, auth.user + auth.password);
  }

  void read_authorization(const YAML::Node& place, const YAML::Node& section) {
    claim_login(place);
    std::string type;
    std::string credentials;
    read_section(place, section,
                 {{"type", into_text(type)},
                  {"credentials", into_text(credentials)},
                  {"credentials_file", into_text(credentials)}},
                 {"credentials_ref"});
    if (lower_case(trim(type)) == "basic") refuse(place, "for the type Basic, use basic_auth.");
    if (trim(credentials).empty()) refuse(place, "authorization needs credentials or credentials_file.");
    add_header(place, "Authorization",
               fmt::format("{} {}", type.empty() ? "Bearer" : trim(type), credentials));
  }

  void read_bearer_token(const YAML::Node& key, const YAML::Node& value) {
    std::string token;
    into_text(token)(key, value);
    if (token.empty()) return;
    claim_login(key);
    add_header(key, "Authorization", "Bearer " + token);
  }

  void read_tls(const YAML::Node& place, const YAML::Node& section) {
    config_.has_tls = true;
    if (section.IsMap() && section.size() == 0) return;  // HTTPS, with the system's CAs.
    ClientTlsConfig& tls = config_.tls;
    read_section(place, section,
                 {{"ca", into_text(tls.ca)},
                  {"ca_file", into_text(tls.ca)},
                  {"cert", into_text(tls.certificate)},
                  {"cert_file", into_text(tls.certificate)},
                  {"key", into_text(tls.key)},
                  {"key_file", into_text(tls.key)},
                  {"server_name", into(tls.server_name, parse_server_name)},
                  {"insecure_skip_verify", into(tls.skips_verification, parse_switch)},
                  {"min_version", into(tls.needs_tls13, parse_needs_tls13)}},
                 {"ca_ref", "cert_ref", "key_ref", "max_version"});
    if (tls.certificate.empty() != tls.key.empty())
      refuse(place, "a client's certificate needs both cert_file and key_file, or cert and key.");
  }

  void read_headers(const YAML::Node& place, const YAML::Node& section) {
    static const std::set<std::string> kReserved{"authorization",  "host",         "connection",
                                                 "content-length", "content-type", "transfer-encoding",
                                                 "accept-encoding"};
    for_each_entry(place, section, [&](const YAML::Node& header, const YAML::Node& sources) {
      if (!header.IsScalar() || !is_word(header.Scalar(), "-_."))
        refuse(header, "write each header as `NAME: {values: [VALUE]}`.");
      if (kReserved.contains(lower_case(header.Scalar())))
        refuse(header, fmt::format("verbscope sets the header {} itself; remove it.", header.Scalar()));
      const auto read_list = [&](const YAML::Node& key, const YAML::Node& list) {
        if (!list.IsSequence()) refuse(key, name_of_key(key) + " is a list; write it as [VALUE].");
        for (const auto& item : list) {
          const std::string text = text_of_entry(key, item);
          add_header(key, header.Scalar(), name_of_key(key) == "files" ? content_of(key, text) : text);
        }
      };
      read_section(header, sources, {{"values", read_list}, {"secrets", read_list}, {"files", read_list}},
                   {});
    });
  }

  std::filesystem::path folder_;
  ReadNamedFile read_named_;
  HttpConfig config_;
  bool has_login_ = false;
};

}  // namespace

Result<HttpConfig> parse_http_config(const std::string& text, const std::string& path,
                                     const ReadNamedFile& read_named) {
  HttpConfig config;
  const auto read = [&](const YAML::Node& root) { config = HttpConfigReader(path, read_named).read(root); };
  return read_yaml(text, path, read).map([&] { return std::move(config); });
}

Result<HttpConfig> load_http_config(const std::string& file) {
  if (file.empty()) return HttpConfig();
  const auto read = [](const std::string& path) { return read_document(path, kMaxConfigBytes); };
  const auto text = read(file);
  if (!text) return fail(text.error().kind, text.error().message + ". Check the path in http.config.file.");
  return parse_http_config(*text, file, read);
}

}  // namespace verbscope
