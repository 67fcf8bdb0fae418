#include "invoice/estate.h"

#include <algorithm>

#include "capacity/pool.h"
#include "capacity/text.h"

namespace capacity::invoice {
namespace {

// A cloud bills up to a minute that a machine did not run.
constexpr Seconds kCloudsRounding = 60s;
constexpr Seconds kLongestLook = 5min;
constexpr const char* kUnknownSource = "(unknown)";

// The clouds of other kinds have no provider's name that we could know.
bool can_bill(std::string_view provider_kind, const std::string& cloud_kind) {
  constexpr std::array kNamed{"ec2", "gce", "azure"};
  return cloud_kind.empty() ||
         (contains(kNamed, cloud_kind) ? provider_kind == cloud_kind : provider_kind.empty());
}

// A part that either side does not give agrees.
bool agrees(const std::string& invoiced, const std::string& configured) {
  return invoiced.empty() || configured.empty() || invoiced == lower(configured);
}

// Google's labels hold only some characters.
std::string as_label(std::string_view name) {
  auto label = lower(name);
  std::ranges::replace(label, '.', '-');
  return label;
}

}  // namespace

Estate::Estate(const Config& config, const std::vector<Stint>& stints) : config_(config) {
  for (const auto& pool : config.pools) {
    for (const auto& source : pool.sources) {
      const auto& origin = origin_for(source.cloud, source.name);
      for (const char* list : {"vms", "servers", "instances"}) {
        for (const auto& name : source.settings.get<std::vector<std::string>>(list))
          machine_for(origin, name).listed = true;
      }
    }
  }
  for (const auto& stint : stints) {
    auto& origin = origin_for(stint.cloud, stint.source);
    origin.gpus = stint.gpus;
    auto& list = stint.use == Use::kUnusedReservation ? origin.unused
                                                      : machine_for(origin, stint.machine).stints;
    list.push_back(&stint);
  }
  for (const auto& [name, machine] : machines_) {
    const auto& origin = *machine.origin;
    if (origin.kind != "gce" || !name.starts_with(origin.prefix)) continue;
    const auto rest = name.substr(origin.prefix.size());
    unnumbered_[{rest.substr(0, rest.find('-')), name}] = &machine;
  }
}

Origin& Estate::origin_for(const std::string& cloud, const std::string& name) {
  const auto [entry, is_new] = origins_.try_emplace({cloud, name});
  auto& origin = entry->second;
  if (!is_new) return origin;
  const auto found = config_.clouds.find(cloud);
  const auto settings = found == config_.clouds.end() ? CloudConfig{} : found->second;
  origin = {.name = name,
            .cloud = cloud,
            .kind = settings.kind,
            .look = kCloudsRounding + std::min(settings.poll, kLongestLook),
            .prefix = name_prefix(settings.kind, config_.install_id, name)};
  const auto* source = find_source(config_, name);
  if (source == nullptr || source->cloud != cloud) return origin;
  const auto& pool = *find_pool(config_, source->pool);
  origin.source = source;
  origin.cpus = pool.cpus;
  origin.gpus = pool.gpus;
  return origin;
}

KnownMachine& Estate::machine_for(const Origin& origin, const std::string& name) {
  const auto key = lower(name);
  for (auto [at, end] = machines_.equal_range(key); at != end; ++at) {
    if (at->second.origin == &origin) return at->second;
  }
  return machines_.emplace(key, KnownMachine{&origin, name})->second;
}

const KnownMachine* Estate::find_machine(const std::string& name, std::string_view kind,
                                         const Resource& resource) const {
  const KnownMachine* found = nullptr;
  for (auto [at, end] = machines_.equal_range(name); at != end; ++at) {
    const auto& machine = at->second;
    const auto& origin = *machine.origin;
    if (!can_bill(kind, origin.kind)) continue;
    // A person chose a listed machine's name, and another may have chosen it elsewhere.
    if (machine.listed &&
        !(agrees(resource.group, origin.source->settings.get("resource_group")) &&
          agrees(resource.owner, config_.clouds.at(origin.cloud).settings.get("subscription")))) {
      continue;
    }
    if (found == nullptr || found->stints.empty()) found = &machine;
  }
  return found;
}

const KnownMachine* Estate::machine_behind(std::string_view kind, const Resource& resource) const {
  if (const auto* machine = find_machine(resource.id, kind, resource)) return machine;
  auto name = resource.name;
  const auto* machine = find_machine(name, kind, resource);
  if (resource.type == Resource::Type::kMachine) return machine;
  // A cloud names a disk after its machine: "vm-1", "vm_OsDisk_1_0f". With a listed "gpu", the disk
  // "gpu-2_OsDisk" is still another machine's.
  while (machine == nullptr) {
    const auto cut = name.find_last_of("-_");
    if (cut == std::string::npos) return nullptr;
    const bool hyphen = name[cut] == '-';
    name.resize(cut);
    machine = find_machine(name, kind, resource);
    if (machine != nullptr && machine->listed && hyphen) machine = nullptr;
  }
  return machine;
}

// A row with no ResourceName has only Google's number for a machine, which the books lack. Its
// label gives the order, and any of an order's machines will do, since they start together.
const KnownMachine* Estate::numbered_machine(const Row& row, const Resource& resource) {
  if (resource.type != Resource::Type::kMachine || !row.resource_name.empty()) return nullptr;
  if (const auto known = numbered_.find(resource.id); known != numbered_.end())
    return known->second;
  const auto next = unnumbered_.lower_bound({row.marks.order, ""});
  if (next == unnumbered_.end() || next->first.first != row.marks.order) return nullptr;
  return numbered_[resource.id] = unnumbered_.extract(next).mapped();
}

const Origin* Estate::holder_of(std::string_view kind, const Resource& reservation) const {
  for (const auto& [key, origin] : origins_) {
    if (origin.source == nullptr || !can_bill(kind, origin.kind)) continue;
    // "cr-0123", "NAME", or "projects/OWNER/reservations/NAME" with perhaps a block after it.
    const auto setting = lower(origin.source->settings.get("reservation"));
    const auto parts = split(setting, '/');
    const bool shared = setting.starts_with("projects/");
    if (parts.size() < (shared ? 4U : 1U)) continue;
    const auto name = parts[shared ? 3 : 0];
    const auto project =
        shared ? std::string(parts[1]) : config_.clouds.at(origin.cloud).settings.get("project");
    if ((name == reservation.id || name == reservation.name) && agrees(reservation.owner, project))
      return &origin;
  }
  return nullptr;
}

const Origin* Estate::marked_origin(const Row& row, std::string_view kind,
                                    const Resource& resource) {
  const Origin* by_name = nullptr;
  for (const auto& [key, origin] : origins_) {
    if (!can_bill(kind, origin.kind)) continue;
    if (!row.marks.install.empty() && as_label(origin.name) == as_label(row.marks.source))
      return &origin;
    if (!origin.prefix.empty() && resource.name.starts_with(origin.prefix)) by_name = &origin;
  }
  if (by_name == nullptr && row.marks.install.empty()) return nullptr;
  // Only Google's names say which source made them.
  if (by_name != nullptr && kind == "gce") return by_name;
  auto clouds = clouds_around(row, resource);
  for (const auto& [name, cloud] : config_.clouds) {
    if (can_bill(kind, cloud.kind)) clouds.push_back(name);
  }
  return &origin_for(clouds.empty() ? row.provider : clouds.front(),
                     row.marks.source.empty() ? kUnknownSource : row.marks.source);
}

Owner Estate::owner_of(const Row& row, const Resource& resource) {
  const auto& install = row.marks.install;
  if (config_.install_id.empty() || (!install.empty() && install != config_.install_id)) return {};
  const auto kind = kind_of_provider(row.provider);
  if (resource.type == Resource::Type::kReservation) {
    if (const auto* holder = holder_of(kind, resource)) return {holder};
  }
  const auto* machine = machine_behind(kind, resource);
  if (machine == nullptr && kind == "gce") machine = numbered_machine(row, resource);
  if (machine != nullptr) return {machine->origin, machine, !machine->listed};
  const auto* origin = marked_origin(row, kind, resource);
  return {origin, nullptr, origin != nullptr};
}

std::vector<std::string> Estate::clouds_around(const Row& row, const Resource& resource) const {
  const auto kind = kind_of_provider(row.provider);
  const auto is_ec2 = [](const auto& entry) { return entry.second.kind == "ec2"; };
  std::vector<std::string> names;
  for (const auto& [name, cloud] : config_.clouds) {
    if (!can_bill(kind, cloud.kind)) continue;
    const auto& settings = cloud.settings;
    bool around = contains(std::array{lower(name), cloud.kind}, lower(row.provider));
    if (kind == "gce") around = resource.owner == lower(settings.get("project"));
    if (kind == "azure") around = resource.owner == lower(settings.get("subscription"));
    // The config does not give an AWS account, so a row cannot say which of two it is in.
    if (kind == "ec2") {
      around = agrees(lower(row.region), settings.get("region")) &&
               std::ranges::count_if(config_.clouds, is_ec2) == 1;
    }
    if (around) names.push_back(name);
  }
  return names;
}

}  // namespace capacity::invoice
