#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "invoice/resource.h"
#include "model/books.h"

namespace capacity::invoice {

// A source of the config, or one that only the books or a tag still know.
struct Origin {
  std::string name;
  std::string cloud;
  std::string kind;                // of the cloud; empty if the config has dropped it
  const Source* source = nullptr;  // null if the config has dropped it
  int cpus = 0;
  int gpus = 0;
  Seconds look{};  // by how much the books may miss one start or end of a machine
  std::string prefix;
  std::vector<const Stint*> unused;  // places in its reservations
};

// A machine that the books have, or that the config lists.
struct KnownMachine {
  const Origin* origin = nullptr;
  std::string name;
  bool listed = false;
  std::vector<const Stint*> stints;
};

// Whose a row is.
struct Owner {
  const Origin* origin = nullptr;         // null for other people's
  const KnownMachine* machine = nullptr;  // the resource itself, or the one that it is named after
  bool marked = false;
};

// All that is ours, by the names under which an invoice can show it.
class Estate {
 public:
  // Both must outlive it.
  Estate(const Config& config, const std::vector<Stint>& stints);

  Owner owner_of(const Row& row, const Resource& resource);
  // The clouds of the config in whose project, subscription or region the row is.
  std::vector<std::string> clouds_around(const Row& row, const Resource& resource) const;

  // By cloud and name.
  const std::map<std::pair<std::string, std::string>, Origin>& origins() const { return origins_; }
  const std::unordered_multimap<std::string, KnownMachine>& machines() const { return machines_; }

 private:
  Origin& origin_for(const std::string& cloud, const std::string& name);
  KnownMachine& machine_for(const Origin& origin, const std::string& name);
  const KnownMachine* find_machine(const std::string& name, std::string_view kind,
                                   const Resource& resource) const;
  const KnownMachine* machine_behind(std::string_view kind, const Resource& resource) const;
  const KnownMachine* numbered_machine(const Row& row, const Resource& resource);
  const Origin* holder_of(std::string_view kind, const Resource& reservation) const;
  const Origin* marked_origin(const Row& row, std::string_view kind, const Resource& resource);

  const Config& config_;
  std::map<std::pair<std::string, std::string>, Origin> origins_;
  std::unordered_multimap<std::string, KnownMachine> machines_;  // by name in lower case
  // Google's machines that no number stands for yet, by order and name; and those that one does.
  std::map<std::pair<std::string, std::string>, const KnownMachine*> unnumbered_;
  std::unordered_map<std::string, const KnownMachine*> numbered_;
};

}  // namespace capacity::invoice
