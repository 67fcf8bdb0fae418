#include "scapacity/simulate_plot.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/html.h"

namespace capacity::cli {
namespace {

struct Box {
  double left = 0;
  double top = 0;
  double right = 0;
  double bottom = 0;

  bool meets(const Box& other) const {
    return left < other.right && other.left < right && top < other.bottom && other.top < bottom;
  }
};

constexpr Box kPlotArea{92, 30, 970, 380};
constexpr double kLetterWidth = 7.5;
constexpr std::size_t kMostLabels = 6;  // A longer series has them only at its ends.
constexpr std::array<Seconds, 14> kWaitTicks{
    1s, 10s, 30s, 1min, 3min,     10min,     30min,
    1h, 3h,  10h, kDay, 7 * kDay, 30 * kDay, kLongestDuration};

// Waits run from seconds to days, so their scale is logarithmic.
class Axes {
 public:
  explicit Axes(const Plot& plot) {
    auto [least, most] =
        std::pair(plot.real_wait.value_or(kLongestDuration), plot.real_wait.value_or(0s));
    std::int64_t dearest = 1'000'000;
    std::int64_t cheapest = INT64_MAX;
    for (const auto& series : plot.series) {
      for (const auto& point : series.points) {
        least = std::min(least, point.wait);
        most = std::max(most, point.wait);
        dearest = std::max(dearest, point.cost.micros);
        cheapest = std::min(cheapest, point.cost.micros);
      }
    }
    const auto* last = std::upper_bound(kWaitTicks.begin() + 1, kWaitTicks.end() - 1, most);
    const auto* first = std::lower_bound(kWaitTicks.begin() + 1, last, least) - 1;
    waits.assign(first, last + 1);
    // Costs that are all alike would be squeezed against the top.
    const auto base = cheapest > dearest / 2 ? std::min(cheapest, dearest / 10 * 9) : 0;
    std::int64_t step = 200'000;
    for (int i = 0; step * 6 < dearest - base; ++i) step = i % 3 == 0 ? step / 2 * 5 : step * 2;
    for (std::int64_t cost = base / step * step; cost <= dearest + step; cost += step)
      costs.push_back({cost});
  }

  double x(Seconds wait) const {
    const auto decades = [&](Seconds to) { return std::log10(to * 1.0 / waits.front()); };
    return std::lerp(
        kPlotArea.left, kPlotArea.right,
        decades(std::clamp(wait, waits.front(), waits.back())) / decades(waits.back()));
  }
  double y(Money cost) const {
    const auto height = [&](Money to) { return static_cast<double>((to - costs.front()).micros); };
    return std::lerp(kPlotArea.bottom, kPlotArea.top, height(cost) / height(costs.back()));
  }

  std::vector<Seconds> waits;
  std::vector<Money> costs;
};

std::string svg_text(double x, double y, std::string_view words, std::string_view attributes = "") {
  return fmt::format("<text x=\"{:.0f}\" y=\"{:.0f}\" {}>{}</text>\n", x, y, attributes,
                     escape_html(words));
}

std::string draw_grid(const Axes& axes, const std::string& currency) {
  std::string svg;
  for (const auto wait : axes.waits) {
    svg += fmt::format(R"(<path class="grid" d="M{:.0f} {}V{}"/>)", axes.x(wait), kPlotArea.top,
                       kPlotArea.bottom);
    svg += svg_text(axes.x(wait), kPlotArea.bottom + 18, format_duration(wait));
  }
  for (const auto cost : axes.costs) {
    svg += fmt::format(R"(<path class="grid" d="M{} {:.0f}H{}"/>)", kPlotArea.left, axes.y(cost),
                       kPlotArea.right);
    svg +=
        svg_text(kPlotArea.left - 8, axes.y(cost) + 4, rough_money(cost, currency), R"(class="y")");
  }
  return svg + svg_text(kPlotArea.left - 8, kPlotArea.top - 16, "Cloud cost", R"(class="y")") +
         svg_text((kPlotArea.left + kPlotArea.right) / 2, kPlotArea.bottom + 40,
                  "Mean wait, on a logarithmic scale");
}

// A label with no free place is left out. The table still has its point.
std::string draw_label(double x, double y, const std::string& label, const std::string& colour,
                       std::vector<Box>& taken) {
  const double half = kLetterWidth * static_cast<double>(label.size()) / 2 + 4;
  const std::array<std::pair<double, double>, 4> offsets{
      {{0, -17}, {0, 18}, {half + 7, 0}, {-half - 7, 0}}};
  for (const auto& [right, down] : offsets) {
    const Box box{x + right - half, y + down - 7, x + right + half, y + down + 7};
    if (box.left < kPlotArea.left - 6 || box.right > kPlotArea.right + 25 ||
        box.bottom > kPlotArea.bottom ||
        std::ranges::any_of(taken, [&](const Box& other) { return box.meets(other); }))
      continue;
    taken.push_back(box);
    return svg_text(x + right, y + down + 4, label,
                    fmt::format(R"(class="label" style="fill:{}")", colour));
  }
  return "";
}

std::string draw_series(const Axes& axes, const PlotSeries& series, const std::string& currency,
                        std::vector<Box>& taken) {
  std::string line;
  std::string dots;
  for (const auto& point : series.points) {
    const auto [x, y] = std::pair(axes.x(point.wait), axes.y(point.cost));
    line += fmt::format("{:.1f},{:.1f} ", x, y);
    dots += fmt::format(
        R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}" fill="{}"><title>{}</title></circle>)", x, y,
        series.stands_out ? 7 : 4, series.colour,
        escape_html(fmt::format("{}: {} for a mean wait of {}", point.label,
                                rough_money(point.cost, currency), rough_duration(point.wait))));
    taken.push_back({x - 6, y - 6, x + 6, y + 6});
  }
  return fmt::format("<polyline points=\"{}\" stroke=\"{}\"/>{}\n", line, series.colour, dots);
}

}  // namespace

std::string draw_plot(const Plot& plot) {
  const Axes axes(plot);
  std::string legend;
  auto svg = draw_grid(axes, plot.currency);
  if (plot.real_wait) {
    const auto x = axes.x(*plot.real_wait);
    svg += fmt::format(R"(<path class="real" d="M{:.0f} {}V{}"/>)", x, kPlotArea.top - 6,
                       kPlotArea.bottom);
    svg += svg_text(std::clamp(x, kPlotArea.left + 70, kPlotArea.right - 50), kPlotArea.top - 12,
                    "real wait, " + rough_duration(*plot.real_wait), R"(class="label")");
  }
  std::vector<Box> taken;
  for (const auto& series : plot.series) {
    legend += fmt::format(R"(<span><i style="background:{}"></i>{}</span>)", series.colour,
                          escape_html(series.name));
    svg += draw_series(axes, series, plot.currency, taken);
  }
  auto by_urgency = plot.series;
  std::ranges::stable_sort(by_urgency, {}, [](const PlotSeries& one) {
    return std::pair(!one.stands_out, one.points.size());
  });
  for (auto& [name, colour, points, stands_out] : by_urgency) {
    if (points.size() > kMostLabels) points.erase(points.begin() + 1, points.end() - 1);
    for (const auto& point : points)
      svg += draw_label(axes.x(point.wait), axes.y(point.cost), point.label, colour, taken);
  }
  return fmt::format(
      "<p class=\"legend\">{}</p>\n<svg viewBox=\"0 0 1000 428\" role=\"img\" aria-label=\"Cloud "
      "cost against mean wait\">\n{}</svg>\n",
      legend, svg);
}

std::string rough_duration(Seconds time) {
  if (time >= kDay) return format_duration(std::chrono::round<std::chrono::hours>(time));
  return format_duration(time >= 10min ? std::chrono::round<std::chrono::minutes>(time) : time);
}

std::string rough_money(Money amount, std::string_view currency) {
  constexpr std::int64_t kUnit = 1'000'000;
  if (amount.micros < 100 * kUnit && amount.micros % kUnit != 0)
    return format_money(amount, currency);
  auto text = format_money({(amount.micros + kUnit / 2) / kUnit * kUnit}, currency);
  const auto point = text.find('.');
  const auto digits = text.find_first_of("0123456789");
  text.erase(point, 3);
  for (auto at = point; at > digits + 3; at -= 3) text.insert(at - 3, ",");
  return text;
}

}  // namespace capacity::cli
