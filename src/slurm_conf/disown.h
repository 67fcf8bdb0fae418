#pragma once

#include <map>
#include <set>
#include <string>

#include "slurm_conf/conf_tree.h"
#include "slurm_conf/marks.h"
#include "slurm_conf/slurm_conf.h"

// Takes all that is ours out of Slurm's files, whether `scapacity setup` or an admin put it there.
namespace capacity {

// The file that holds our lines of slurm.conf, and how it begins if `scapacity setup` wrote it.
constexpr const char* kOwnFile = "capacity.conf";
constexpr std::string_view kOwnFileHeader =
    "# scapacity setup writes this file from capacity.toml.";

struct Disowned {
  // Our node and partition lines, by line_subject(), for the fields that an admin has added.
  std::map<std::string, ConfLine> records;
  std::set<std::string> edited_keys;  // in lower case
  BlockPlace include;                 // of kOwnFile, in slurm.conf
};

// "nodename=a100-excl" for any range of that partition's nodes, or "partitionname=a100-excl".
std::string line_subject(const ConfLine& line);

// Afterwards slurm.conf no longer includes kOwnFile.
Disowned disown_slurm_conf(ConfTree& tree, const Config& config);
// These two return where our lines stood. `devices` gets each partition's File.
BlockPlace disown_gres_conf(Lines& lines, std::map<std::string, std::string>& devices);
BlockPlace disown_plugstack_conf(Lines& lines);

}  // namespace capacity
