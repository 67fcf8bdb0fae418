#pragma once

#include <map>
#include <string>
#include <vector>

#include "sandbox/clouds/shared/service.h"

namespace capacity::standins {

// Notes each second what a cloud has running, and writes that as a FOCUS export.
class Biller {
 public:
  Biller(const World& world, const Billing& billing) : world_(world), billing_(billing) {}

  void add_source(const Pool& pool, const Source& source);
  void tick();
  std::vector<Control> controls();

 private:
  struct Span {
    Time from;
    Time to;
    int count = 1;
  };
  struct Record {
    Billed what;
    std::vector<Span> spans;
    Seconds planted{};  // billed after its last span
  };
  struct Terms {
    double price = 1;
    int cpus = 2;
    int gpus = 0;
    double discount = 0;
  };

  void note(Billed what, Time now);
  Result<std::string> prolong(Billed::Kind kind, const std::string& source,
                              const std::string& duration);
  std::vector<Charge> charges_of(const Record& record) const;
  Fields plain_row(const Charge& charge) const;
  std::string invoice() const;

  const World& world_;
  const Billing& billing_;
  std::map<std::string, Terms> terms_;     // by source
  std::map<std::string, Record> records_;  // by id
  Time last_look_;
};

}  // namespace capacity::standins
