#pragma once

#include <string>
#include <vector>

namespace capacity::billing {

// Cells for people, shared by the terminal and the page.
struct Sheet {
  std::size_t labels = 0;  // the first columns are text, and the others are numbers
  std::vector<std::string> header;
  std::vector<std::vector<std::string>> rows;
};

}  // namespace capacity::billing
