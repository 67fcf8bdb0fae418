#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "capacity/result.h"
#include "capacity/time.h"

// The small languages inside the config's strings.
namespace capacity {

// A name that is safe in a tag, a Slurm partition, a host name and every cloud's labels.
Result<std::string> parse_name(std::string_view text);
// One of Slurm's own names, such as an account or a GPU type, that is safe in slurm.conf.
Result<std::string> parse_slurm_word(std::string_view text);
// "680G", in MiB as Slurm counts.
Result<std::int64_t> parse_memory(std::string_view text);
// "09:00"
Result<Seconds> parse_time_of_day(std::string_view text);
// "mon", "monday", "mon-fri" or "daily", as sorted numbers with 0 for Sunday.
Result<std::vector<unsigned>> parse_days(std::string_view text);
// "n1,n[03-05,9]"
Result<std::vector<std::string>> parse_node_list(std::string_view text);

}  // namespace capacity
