#include "agent/render/html.h"

#include <fmt/core.h>

#include "agent/render/html_css.h"
#include "agent/render/status_view.h"
#include "collectors/base/text.h"

namespace verbscope {
namespace {

std::string escaped(std::string_view text) {
  std::string html;
  for (const char c : text) {
    if (contains("&<>\"'", {&c, 1})) {
      html += fmt::format("&#{};", static_cast<int>(c));
    } else {
      html += c;
    }
  }
  return html;
}

std::string_view class_of(Tone tone) {
  switch (tone) {
    case Tone::Plain:
      return "plain";
    case Tone::Good:
      return "good";
    case Tone::Warning:
      return "warning";
    case Tone::Critical:
      return "critical";
  }
  return {};
}

std::string remark(std::string_view text) {
  return text.empty() ? "" : "<p class=soft>" + escaped(text) + "</p>";
}

std::string fix_paragraph(const Fix& fix) {
  const std::string command = fix.command.empty() ? "" : " <code>" + escaped(fix.command) + "</code>";
  return "<p class=soft><b>Fix:</b> " + escaped(fix.text) + command + escaped(fix.remark) + "</p>";
}

std::string meters(const std::vector<Meter>& all) {
  std::string html = "<div class=meters>";
  for (const Meter& meter : all) {
    const std::string bar =
        meter.ratio ? fmt::format(R"(<div class="track {}"><div style="width:{:.1f}%"></div></div>)",
                                  class_of(meter.tone), std::min(*meter.ratio, 1.0) * 100)
                    : "<div></div>";
    html += fmt::format("<span>{}</span>{}<span>{} <span class=soft>{}</span></span>\n", escaped(meter.label),
                        bar, escaped(meter.figures), escaped(meter.note));
  }
  return html + "</div>";
}

std::string table_section(std::string_view title, const Table& table) {
  if (table.rows.empty()) return {};
  std::string html = fmt::format("<h2>{}</h2><div class=card><table>", title);
  for (const auto& row : table.rows) {
    html += "<tr>";
    for (size_t column = 0; column < row.size(); ++column) {
      html += fmt::format("<{0}{1}>{2}</{0}>", &row == table.rows.data() ? "th" : "td",
                          column < table.text_columns ? "" : " class=figure", escaped(row[column]));
    }
    html += "</tr>\n";
  }
  return html + "</table>" + remark(table.footer) + "</div>";
}

std::string findings_section(const StatusView& view) {
  std::string html = view.findings.empty() ? "" : "<h2>Findings</h2>";
  for (const Finding& finding : view.findings) {
    html += fmt::format("<div class=\"card note {}\"><p><b>{}</b> {}</p>{}</div>\n",
                        class_of(tone_of(finding.severity)), name_of(finding.severity), escaped(finding.text),
                        fix_paragraph(finding.fix));
  }
  return html + remark(view.more_findings);
}

std::string devices_section(const StatusView& view) {
  if (view.devices.empty()) return {};
  std::string html = "<h2>Devices</h2><div class=devices>";
  for (const DeviceView& device : view.devices) {
    html += fmt::format("<div class=card><h3>{}</h3>{}{}{}</div>\n", escaped(device.name),
                        remark(device.description), meters(device.meters), remark(device.summary));
  }
  return html + "</div>" + remark(view.other_devices);
}

std::string page(const StatusView& view, bool with_details, const std::string& sections) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang=en><meta charset=utf-8><meta name=viewport content="width=device-width,initial-scale=1">
<meta http-equiv=refresh content=15><link rel=icon href="data:,"><title>verbscope {0}</title>
<style>{1}</style>
<header><h1>verbscope</h1><span>{0}</span><span class=soft>{2}</span><nav><a href=metrics>metrics</a>{3}</nav></header>
<main><div class="card note verdict {4}">{5}</div>
{6}</main></html>
)",
                     escaped(view.host), kStatusPageCss, view.time,
                     with_details ? " <a href=api/v1/report>JSON</a>" : "", class_of(view.tone),
                     escaped(view.verdict), sections);
}

}  // namespace

std::string status_page(const Report& report, bool with_details) {
  const StatusView view = view_of(report, with_details);
  const std::string limits =
      view.limits.empty() ? "" : "<h2>Nearest walls</h2><div class=card>" + meters(view.limits) + "</div>";
  return page(view, with_details,
              findings_section(view) + devices_section(view) + table_section(kHoldersTitle, view.holders) +
                  limits + table_section(kHeadroomTitle, view.headroom));
}

std::string notice_page(std::string_view notice) {
  return page({.verdict = std::string(notice), .tone = Tone::Warning}, false, "");
}

}  // namespace verbscope
