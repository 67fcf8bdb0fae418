#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "slurm_conf/conf_text.h"

// `scapacity setup` marks each edit in the file itself. So it can be taken back with no other
// record, and whatever an admin has changed since stays.
namespace capacity {

using Lines = std::vector<std::string>;

// Gives fields of the site's line other values, under comments that have the old ones.
void edit_fields(std::string& line, std::vector<std::pair<FieldAt, std::string>> edits);

// Where our lines stand in one of the site's files.
struct BlockPlace {
  bool new_file = false;        // they are why it exists
  std::size_t lines_after = 0;  // the site's own
};
// Adds lines of ours, between two comments.
void add_block(Lines& lines, const std::string& text, BlockPlace place);

struct Unmarked {
  Lines block;                 // what stood between the comments
  std::set<std::string> keys;  // those edited, in lower case
  BlockPlace place;
};
// Takes back every edit and block.
Unmarked take_back_edits(Lines& lines);

// The same for capacity.toml, in whose [slurm] we name the programs that ours replace.
std::string with_slurm_key(const std::string& toml, const std::string& key,
                           const std::string& value);
std::string without_added_keys(const std::string& toml);

std::string joined(const Lines& lines);

}  // namespace capacity
