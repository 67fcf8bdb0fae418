#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "slurm_conf/slurm_conf.h"

// Reads a gres.conf.
namespace capacity {

// Its lines that say something, with their keys in lower case.
std::vector<ConfLine> gres_lines(std::string_view text);
// A line that names no node applies to them all.
bool applies_to(const ConfLine& line, const std::string& node);
// Whether lines that name these nodes give each of them its GPUs.
bool names_gpus_of(const std::vector<ConfLine>& lines, const CloudNodes& nodes);
// "/dev/nvidia[0-1],/dev/nvidia4" gives 0, 1 and 4.
std::vector<int> device_numbers(std::string_view files);

}  // namespace capacity
