#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "capacity/meter.h"
#include "capacity/result.h"

// Where a node's meter records wait for the node service: one file for each node name.
namespace capacity {

// "v1 prolog node=a100-excl-1 job=42 restarts=0 time=1798761600 gpus=0,1;\n"
std::string format_record(const MeterRecord& record);
Result<MeterRecord> parse_record(std::string_view line);
// "0,1,4"
Result<std::vector<int>> parse_gpu_list(std::string_view text);

// Safe from many processes at once.
Result<> append_record(const std::filesystem::path& spool, const MeterRecord& record);
// Moves a node's file to `to`, which nobody writes afterwards. False if there is none.
Result<bool> take_records(const std::filesystem::path& spool, const std::string& node,
                          const std::filesystem::path& to);

}  // namespace capacity
