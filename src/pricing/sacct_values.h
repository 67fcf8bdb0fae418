#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pricing/sacct_row.h"

// The values in sacct's columns. Each reader gives nothing for text that sacct would not print.
namespace capacity::billing {

// Only the first word counts: "CANCELLED by 1234". It may be cut short, as in "OUT_OF_ME+", if
// what is left decides it.
std::optional<RowState> read_state(std::string_view text);
// Whether that state says that the job had another row to come.
bool promises_more(std::string_view state);
// "60" for "60.0", as a spreadsheet saves a whole number. "60.000" could be thousands.
std::string_view without_point(std::string_view text);
// "[D-]HH:MM:SS" or "MM:SS"
std::optional<Seconds> read_clock(std::string_view text);

struct Tres {
  std::uint32_t cpus = 0;
  std::uint32_t memory_mb = 0;
  std::uint32_t nodes = 0;
  std::uint32_t gpus = 0;
  std::uint32_t billing = 0;
  bool bad_billing = false;  // it is no number, or too large
  std::string_view gres;     // the part of the text that holds all GPUs, shards and MPS
};

// "cpu=8,gres/gpu:a100=2,gres/gpu=2,mem=64G,node=1", in lower case.
std::optional<Tres> read_tres(std::string_view text);

struct Gres {
  enum class Kind { kGpu, kShard, kMps };
  Kind kind = Kind::kGpu;
  std::string type;  // empty if Slurm did not record it
  std::int64_t count = 0;

  bool operator==(const Gres&) const = default;
};

// What Tres::gres holds, with nothing counted twice.
std::vector<Gres> list_gres(std::string_view gres);

}  // namespace capacity::billing
