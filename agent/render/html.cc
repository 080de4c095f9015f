#include "agent/render/html.h"

#include <fmt/core.h>

#include "agent/render/html_css.h"
#include "agent/render/status_view.h"
#include "agent/render/terminal.h"
#include "base/text.h"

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

constexpr auto kWordsOfCode = std::to_array<std::string_view>(
    {"devices.exclude", "devices.include", "limits", "mlx5_*", "rdma.max", "ss"});

// Escapes `text`, and makes code of what stands between backticks, if `is_code` says so.
std::string with_code(std::string_view text, bool (*is_code)(std::string_view)) {
  std::string html;
  for (size_t start = text.find('`'); start != std::string_view::npos; start = text.find('`')) {
    const size_t end = text.find('`', start + 1);
    if (end == std::string_view::npos) break;
    const std::string_view inside = text.substr(start + 1, end - start - 1);
    // A backtick that opens no code may be a name's, so the next one gets its own chance.
    const bool opens_code = is_code(inside);
    html += opens_code ? fmt::format("{}<code>{}</code>", escaped(text.substr(0, start)), escaped(inside))
                       : escaped(text.substr(0, end));
    text.remove_prefix(opens_code ? end + 1 : end);
  }
  return html + escaped(text);
}

// A fix is in the program's own words.
std::string fix_words(std::string_view text) {
  return with_code(text, [](std::string_view inside) { return !inside.empty(); });
}

// Other sentences have the names of jobs in them, which must not pose as a command. So only what is harmless
// to paste is code: a command of verbscope or ulimit with no value, or one of a few known words.
std::string prose(std::string_view text) {
  return with_code(text, [](std::string_view inside) {
    if (inside.starts_with("verbscope ") || inside.starts_with("ulimit "))
      return consists_of(inside, "abcdefghijklmnopqrstuvwxyz -");
    return std::ranges::count(kWordsOfCode, inside) > 0;
  });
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
  return text.empty() ? "" : "<p class=soft>" + prose(text) + "</p>";
}

std::string fix_paragraph(const Fix& fix) {
  const std::string command = fix.command.empty() ? "" : " <code>" + escaped(fix.command) + "</code>";
  return "<p class=soft><b>Fix:</b> " + fix_words(fix.text) + command + fix_words(fix.remark) + "</p>";
}

std::string meters(const std::vector<Meter>& all) {
  std::string html = "<div class=meters>";
  for (const Meter& meter : all) {
    const std::string bar =
        meter.ratio ? fmt::format(R"(<div class="track {}"><div style="width:{:.1f}%"></div></div>)",
                                  class_of(meter.tone), std::min(*meter.ratio, 1.0) * 100)
                    : "<div></div>";
    html += fmt::format("<span>{}</span>{}<span>{}<span class=soft>{}</span></span>\n", escaped(meter.label),
                        bar, escaped(meter.figures), meter.note.empty() ? "" : ", " + escaped(meter.note));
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

std::string advice_cards(const std::vector<Advice>& all) {
  std::string html;
  for (const Advice& advice : all) {
    html += fmt::format("<div class=\"card note {}\">", class_of(tone_of(advice.severity())));
    for (const auto& [severity, text] : advice.findings) {
      html += fmt::format("<p class={}><b>{}</b> {}</p>", class_of(tone_of(severity)), name_of(severity),
                          prose(text));
    }
    html += fix_paragraph(advice.fix) + "</div>\n";
  }
  return html;
}

std::string devices_section(const DevicesView& devices) {
  if (devices.shown.empty() && devices.others.empty()) return {};
  std::string html = "<h2>Devices</h2><div class=devices>";
  for (const DeviceView& device : devices.shown) {
    html += fmt::format("<div class=card><h3>{}</h3>{}{}{}</div>\n", escaped(device.name),
                        remark(device.description), meters(device.meters), remark(device.summary));
  }
  return html + "</div>" + remark(devices.others);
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
                     with_details ? " <a href=api/v1/report>JSON</a>" : "", class_of(view.verdict.tone),
                     prose(view.verdict.text), sections);
}

}  // namespace

std::string status_page(const Report& report, bool with_details) {
  const StatusView view = view_of(selection_of(report), with_details);
  std::string html = advice_cards(view.trouble) + remark(view.more_trouble) +
                     table_section(kHoldersTitle, view.holders) + devices_section(view.devices);
  if (!view.limits.empty())
    html += fmt::format("<h2>{}</h2><div class=card>{}</div>", kLimitsTitle, meters(view.limits));
  html += table_section(kHeadroomTitle, view.headroom);
  if (!view.notes.empty()) html += fmt::format("<h2>{}</h2>{}", kNotesTitle, advice_cards(view.notes));
  return page(view, with_details, html);
}

std::string notice_page(std::string_view notice) {
  return page({.verdict = {std::string(notice), Tone::Warning}}, false, "");
}

}  // namespace verbscope
