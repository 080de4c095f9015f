#include "agent/http/routes.h"

#include <fmt/core.h>

#include "agent/http/gzip.h"
#include "agent/render/html.h"
#include "agent/render/json.h"
#include "collectors/base/files.h"
#include "collectors/base/text.h"
#include "collectors/host/host.h"

namespace verbscope {
namespace {

constexpr std::string_view kMetricsType = "text/plain; version=0.0.4; charset=utf-8";
constexpr std::string_view kHtmlType = "text/html; charset=utf-8";

// Made by the first request that needs it.
template <class T>
class Lazy {
 public:
  template <class Make>
  const T& get(Make make) {
    const std::lock_guard lock(mutex_);
    if (!value_) value_.emplace(make());
    return *value_;
  }

 private:
  std::mutex mutex_;
  std::optional<T> value_;
};

}  // namespace

// One report, and each of its forms, rendered once.
class Site::Edition {
 public:
  // The age is kept by the steady clock, so that a step of the other one changes nothing.
  explicit Edition(Report report)
      : report_(std::move(report)),
        age_at_start_(std::max(unix_time() - report_.taken_at, 0.0)),
        metrics_(report_metrics(report_)) {}

  double age_seconds() const { return age_at_start_ + Seconds(SteadyClock::now() - start_).count(); }

  // A saved snapshot promises no successor, and so is never stale.
  bool is_stale() const {
    constexpr double kLeastPatience = 30;
    return report_.next_in_seconds && age_seconds() > std::max(3 * *report_.next_in_seconds, kLeastPatience);
  }

  const std::string& metrics() const { return metrics_; }
  const GzipPrefix& gzipped_metrics() {
    return gzipped_.get([&] { return GzipPrefix(metrics_); });
  }
  const std::string& page(bool with_details) {
    return page_.get([&] { return status_page(report_, with_details); });
  }
  const std::string& json() {
    return json_.get([&] { return report_json(report_); });
  }

 private:
  Report report_;
  TimePoint start_ = SteadyClock::now();
  double age_at_start_;
  std::string metrics_;
  Lazy<GzipPrefix> gzipped_;
  Lazy<std::string> page_;
  Lazy<std::string> json_;
};

void Site::publish(Report report) {
  auto edition = std::make_shared<Edition>(std::move(report));
  const std::lock_guard lock(mutex_);
  edition_.swap(edition);
}

AgentUsage Site::usage() {
  const std::lock_guard lock(mutex_);
  if (usage_pace_.take_turn(std::chrono::seconds(1))) {
    const std::string statm = read_attribute("/proc/self/statm").value_or("");
    const auto fields = split(statm, ' ');
    const Count pages = fields.size() > 1 ? parse_number(fields[1]) : std::nullopt;
    const auto files = list_folder("/proc/self/fd");
    usage_ = {cpu_time().count(), pages ? Count(*pages * page_bytes()) : std::nullopt,
              files ? Count(files->size() - 1) : std::nullopt};  // Less the one that lists them.
  }
  return usage_;
}

Response Site::metrics(const std::shared_ptr<Edition>& edition, bool gzip) {
  Response response{
      .content_type = kMetricsType,
      .body = agent_metrics(edition ? std::optional(edition->age_seconds()) : std::nullopt, usage())};
  if (!edition || edition->is_stale()) return response;
  response.gzipped = gzip;
  response.shared_body = {edition, gzip ? &edition->gzipped_metrics().head() : &edition->metrics()};
  if (gzip) response.body = edition->gzipped_metrics().finish(response.body);
  return response;
}

Response Site::answer(const Request& request) {
  std::shared_ptr<Edition> edition;
  {
    const std::lock_guard lock(mutex_);
    edition = edition_;
  }
  const auto path = request.path;
  if (path == "/metrics") return metrics(edition, request.accepts_gzip);
  if (path == "/-/healthy") return {.body = "Healthy.\n"};
  if (path == "/api/v1/report" && !with_details_)
    return {.status = 404, .body = "This is served only with --web.details.\n"};
  if (path != "/" && path != "/-/ready" && path != "/api/v1/report")
    return {.status = 404, .body = "Not found. Try / or /metrics.\n"};

  if (!edition || edition->is_stale()) {
    const std::string notice =
        edition ? fmt::format("The last sample is {:.0f} seconds old, so its figures are not shown.",
                              edition->age_seconds())
                : "There is no sample yet.";
    if (path == "/") return {.status = 503, .content_type = kHtmlType, .body = notice_page(notice)};
    return {.status = 503, .body = notice + "\n"};
  }
  if (path == "/-/ready") return {.body = "Ready.\n"};
  if (path == "/")
    return {.content_type = kHtmlType, .shared_body = {edition, &edition->page(with_details_)}};
  return {.content_type = "application/json", .shared_body = {edition, &edition->json()}};
}

}  // namespace verbscope
