#include "sandbox/cluster/machines.h"

#include <cstdio>

#include "sandbox/cluster/rehearsal.h"
#include "sandbox/cluster/slurm_files.h"
#include "system/files.h"

namespace capacity::sandbox {

Program on_machine(const Setup& setup, const std::string& address, int gpus, Command command,
                   BootFault fault) {
  const auto folder = setup.home.machine(address);
  // Slurm looks for its other files beside slurm.conf, so this folder is the machine's /etc/slurm.
  if (fs::create_directory(folder)) {
    fs::create_directory(folder / "spool");
    must(write_file(folder / "capacity.toml",
                    machine_config(setup, address, fault == BootFault::kFail)));
    must(write_file(folder / "hosts", read_file("/etc/hosts").value_or("")));
    write_machine_slurm_files(setup, folder);
  }
  return {.command = std::move(command),
          .log = setup.home.log("machine-" + address),
          .environment =
              {
                  {"SLURM_CONF", folder / "slurm.conf"},
                  {"CAPACITY_CONF", folder / "capacity.toml"},
                  {"CAPACITY_SANDBOX_ADDRESS", address},
                  {"CAPACITY_SANDBOX_MACHINE", folder},
                  {"CAPACITY_SANDBOX_GPUS",
                   std::to_string(fault == BootFault::kShort ? std::max(gpus - 1, 0) : gpus)},
              },
          .hosts = folder / "hosts"};
}

Machines::Machines(const Setup& setup, std::chrono::milliseconds boot_time)
    : setup_(setup), boot_time_(boot_time), worker_([this] { work(); }) {}

Machines::~Machines() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  worker_.join();
}

standins::Hardware Machines::hardware() {
  return {[this](const Pool& pool) { return boot(pool); },
          [this](const std::string& address) { halt(address); }};
}

std::string Machines::boot(const Pool& pool) {
  const std::lock_guard lock(mutex_);
  auto address = setup_.network.machine_address(booted_++);
  const auto fault = planned_count_ > 0 ? planned_fault_ : BootFault::kNone;
  planned_count_ = std::max(planned_count_ - 1, 0);
  machines_[address] = {pool.name, pool.gpus, fault};
  if (fault != BootFault::kHang) booting_.emplace_back(Clock::now() + boot_time_, address);
  changed_.notify_one();
  return address;
}

void Machines::halt(const std::string& address) {
  const std::lock_guard lock(mutex_);
  auto machine = machines_.extract(address);
  if (machine) halting_.push_back(std::move(machine.mapped().service));
  changed_.notify_one();
}

void Machines::plan_boots(BootFault fault, int count) {
  const std::lock_guard lock(mutex_);
  planned_fault_ = fault;
  planned_count_ = count;
}

std::vector<std::string> Machines::list() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> lines;
  lines.reserve(machines_.size());
  for (const auto& [address, machine] : machines_) lines.push_back(address + " " + machine.pool);
  return lines;
}

void Machines::work() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (!halting_.empty()) {
      auto halted = std::exchange(halting_, {});
      lock.unlock();
      halted.clear();
      lock.lock();
    } else if (booting_.empty()) {
      changed_.wait(lock);
    } else if (const auto [due, address] = booting_.front(); due > Clock::now()) {
      changed_.wait_until(lock, due);
    } else {
      booting_.pop_front();
      if (machines_.contains(address)) start_service(address, lock);
    }
  }
}

void Machines::start_service(const std::string& address, std::unique_lock<std::mutex>& lock) {
  const int gpus = machines_.at(address).gpus;
  const auto fault = machines_.at(address).fault;
  std::unique_ptr<Kept> service;
  lock.unlock();
  try {
    const Command command{setup_.home.bin("scapacity"), "node", "--address", address};
    service = must(Kept::start(on_machine(setup_, address, gpus, command, fault)));
  } catch (const std::exception& error) {
    fmt::print(stderr, "machine {} did not boot: {}\n", address, error.what());
  }
  lock.lock();
  if (machines_.contains(address)) {
    machines_.at(address).service = std::move(service);
  } else {
    halting_.push_back(std::move(service));
  }
}

}  // namespace capacity::sandbox
