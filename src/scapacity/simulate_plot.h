#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capacity/money.h"

// Cost against mean wait, as SVG that needs no script.
namespace capacity::cli {

struct PlotPoint {
  std::string label;
  Seconds wait{};
  Money cost;
};

// Its points are joined in order.
struct PlotSeries {
  std::string name;
  std::string colour;
  std::vector<PlotPoint> points;
  bool stands_out = false;
};

struct Plot {
  std::vector<PlotSeries> series;
  std::optional<Seconds> real_wait;
  std::string currency;
};

std::string draw_plot(const Plot& plot);
// "45s", "12m", "3h20m" or "2d4h"
std::string rough_duration(Seconds time);
// "$12,340", with cents only below 100.
std::string rough_money(Money amount, std::string_view currency);

}  // namespace capacity::cli
