#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

// Stacked bar charts, as HTML that needs no script.
namespace capacity::billing {

struct Series {
  std::string name;
  std::string_view colour;
};

struct Bar {
  std::string label;
  std::vector<double> values;  // one for each series; negative ones are not drawn
  std::string note;            // beside a horizontal bar
};

struct Chart {
  std::vector<Series> series;
  std::vector<Bar> bars;
  std::function<std::string(double)> format;
};

std::string draw_columns(const Chart& chart);
std::string draw_rows(const Chart& chart);

}  // namespace capacity::billing
