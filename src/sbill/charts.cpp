#include "sbill/charts.h"

#include <fmt/core.h>
#include <algorithm>
#include <cmath>

#include "base/html.h"

namespace capacity::billing {
namespace {

double longest_bar(const Chart& chart) {
  double longest = 0;
  for (const auto& bar : chart.bars) {
    double length = 0;
    for (const auto value : bar.values) length += std::max(value, 0.0);
    longest = std::max(longest, length);
  }
  return longest > 0 ? longest : 1;
}

// 1, 2 or 5 times a power of ten, of which at most five reach `top`.
double grid_step(double top) {
  const double power = std::pow(10, std::floor(std::log10(top / 5)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power * 5 >= top) return factor * power;
  }
  return 10 * power;
}

std::string legend(const Chart& chart) {
  std::string html = "<p class=legend>";
  for (std::size_t i = 0; i < chart.series.size(); ++i) {
    if (std::ranges::none_of(chart.bars, [&](const Bar& bar) { return bar.values[i] > 0; }))
      continue;
    html += fmt::format(R"(<span><i style="background:{}"></i>{}</span>)", chart.series[i].colour,
                        escape_html(chart.series[i].name));
  }
  return html + "</p>\n";
}

std::string tooltip(const Chart& chart, const Bar& bar, std::size_t series) {
  return escape_html(fmt::format("{}, {}: {}", bar.label, chart.series[series].name,
                                 chart.format(bar.values[series])));
}

}  // namespace

std::string draw_columns(const Chart& chart) {
  constexpr double kLeft = 90;
  constexpr double kWidth = 890;
  constexpr double kBase = 200;
  constexpr double kHeight = 190;
  const double step = grid_step(longest_bar(chart));
  const int steps = static_cast<int>(std::ceil(longest_bar(chart) / step));
  const double scale = kHeight / (steps * step);
  std::string svg = R"(<svg viewBox="0 0 1000 225" role="img" aria-label="Stacked columns">)";
  for (int i = 0; i <= steps; ++i) {
    svg +=
        fmt::format(R"(<path d="M{0} {1:.1f}h{2}"/><text x="{3}" y="{4:.1f}" class=y>{5}</text>)",
                    kLeft, kBase - i * step * scale, kWidth, kLeft - 8,
                    kBase - i * step * scale + 4, escape_html(chart.format(i * step)));
  }
  const double pitch = kWidth / static_cast<double>(std::max<std::size_t>(chart.bars.size(), 1));
  const double width = std::min(pitch * 0.8, 70.0);
  const auto label_every = static_cast<std::size_t>(std::ceil(85 / pitch));
  for (std::size_t b = 0; b < chart.bars.size(); ++b) {
    const auto& bar = chart.bars[b];
    const double middle = kLeft + (static_cast<double>(b) + 0.5) * pitch;
    double top = kBase;
    for (std::size_t i = 0; i < bar.values.size(); ++i) {
      if (bar.values[i] <= 0) continue;
      top -= bar.values[i] * scale;
      svg += fmt::format(
          R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="{}"><title>{}</title></rect>)",
          middle - width / 2, top, width, bar.values[i] * scale, chart.series[i].colour,
          tooltip(chart, bar, i));
    }
    if (b % label_every != 0) continue;
    svg += fmt::format(R"(<text x="{:.1f}" y="219">{}</text>)", middle, escape_html(bar.label));
  }
  return legend(chart) + svg + "</svg>\n";
}

std::string draw_rows(const Chart& chart) {
  const double longest = longest_bar(chart);
  std::string html = legend(chart) + "<div class=rows>\n";
  for (const auto& bar : chart.bars) {
    html += fmt::format("<span>{}</span><div>", escape_html(bar.label));
    for (std::size_t i = 0; i < bar.values.size(); ++i) {
      if (bar.values[i] <= 0) continue;
      html += fmt::format(R"(<i style="width:{:.2f}%;background:{}" title="{}"></i>)",
                          100 * bar.values[i] / longest, chart.series[i].colour,
                          tooltip(chart, bar, i));
    }
    html += fmt::format("</div><b>{}</b>\n", escape_html(bar.note));
  }
  return html + "</div>\n";
}

}  // namespace capacity::billing
