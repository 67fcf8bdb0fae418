#include "sbill/input.h"

#include <fcntl.h>
#include <algorithm>
#include <csignal>
#include <cstring>
#include <ext/stdio_filebuf.h>
#include <filesystem>
#include <istream>

#include "api/client.h"
#include "capacity/pool.h"
#include "capacity/text.h"
#include "sacct/sacct_call.h"
#include "sacct/sacct_record.h"
#include "system/clock.h"
#include "system/process.h"
#include "system/progress.h"

namespace capacity::billing {
namespace {

SacctOptions base_options(const Site& site) {
  SacctOptions options{.zone = site.input_zone};
  for (const auto& pool : site.config.pools) {
    for (const auto mode : modes_of(pool)) {
      options.cloud_partitions.push_back(partition_name(pool, mode));
    }
  }
  return options;
}

// Closes the descriptor.
Result<> read_descriptor(int fd, const std::string& source, const SacctOptions& options, Site& site,
                         const RowSink& sink) {
  __gnu_cxx::stdio_filebuf<char> buffer(fd, std::ios::in);
  std::istream input(&buffer);
  return read_sacct(input, source, options, {site.names, site.problems, sink});
}

Result<> run_sacct(Site& site, const std::vector<std::string>& selection, const RowSink& sink) {
  std::vector<std::string> columns(kColumnNames.begin(), kColumnNames.end());
  std::erase(columns, "Elapsed");
  std::erase(columns, "Timelimit");
  auto options = base_options(site);
  options.delimiter = SacctCall::kDelimiter;
  options.dumped = site.now;
  const auto call = sacct_call(join(columns, ","), selection);

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail("cannot run sacct: {}", std::strerror(errno));
  const auto child = spawn(call.command, {.environment = call.environment, .output = ends[1]});
  close(ends[1]);
  if (!child) {
    close(ends[0]);
    return fail("{}; run sbill on a Slurm cluster, or give it sacct's output with --input",
                child.error());
  }
  auto read = read_descriptor(ends[0], "sacct", options, site, sink);
  const auto status = wait_for_exit(*child, 1min);
  if (status == 0 || (!read && status == 128 + SIGPIPE)) return read;
  return fail("sacct failed, so there is nothing to bill from; check that slurmdbd is up");
}

bool has_clouds(const Config& config) {
  return std::ranges::any_of(config.pools, [](const Pool& pool) { return !pool.sources.empty(); });
}

// A machine that was kept into the period is charged under the quote of a run from before it.
Time start_of_kept(const Books& books, Time from) {
  auto earliest = from;
  for (const auto& stint : books.stints) {
    if (stint.use != Use::kKept || !stint.run || stint.run->submit >= earliest) continue;
    if (!std::ranges::binary_search(books.runs, *stint.run, std::less{}, &RunRecord::key))
      earliest = stint.run->submit;
  }
  return earliest;
}

}  // namespace

Result<> read_files(Site& site, const Needs& needs, const RowSink& sink) {
  auto options = base_options(site);
  options.needs = needs;
  options.delimiter = site.options.delimiter == "\\t" ? "\t" : site.options.delimiter;
  for (const auto column : split(site.options.columns, ',')) options.columns.emplace_back(column);
  for (const auto& path : site.options.inputs) {
    std::error_code ignored;
    if (std::filesystem::is_directory(path, ignored)) {
      return fail("{} is a folder; name the files in it", path);
    }
    const int fd = path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (fd < 0) return fail("cannot read {}: {}", path, std::strerror(errno));
    auto read = read_descriptor(fd, path == "-" ? "standard input" : path, options, site, sink);
    if (!read) return read;
  }
  return {};
}

Result<> ask_sacct(Site& site, Interval period, const RowSink& sink) {
  period = askable_part(period, site.now + kDay);
  return period.empty() ? Result<>() : run_sacct(site, jobs_during(period), sink);
}

Result<> ask_sacct(Site& site, const std::set<JobRef>& jobs, const RowSink& sink) {
  constexpr std::size_t kMostInOneCall = 1000;
  for (auto next = jobs.begin(); next != jobs.end();) {
    std::vector<std::string> ids;
    while (next != jobs.end() && ids.size() < kMostInOneCall) ids.push_back(format_job(*next++));
    if (auto read = run_sacct(site, {"-j", join(ids, ",")}, sink); !read) return read;
  }
  return {};
}

bool uses_broker(const Site& site) {
  return !site.options.no_broker && (has_clouds(site.config) || !site.config.install_id.empty());
}

CloudBooks ask_broker(Site& site, Interval period) {
  if (!uses_broker(site) || period.empty()) return {};
  Progress progress("sbill");
  const auto ask_from = [&](Time from) -> tl::expected<Books, api::Failure> {
    Books all{.next = Bookmark{}};
    while (all.next) {
      auto page =
          api::ask(site.config.broker, api::GetBooks{from, period.to, all.next}, {.timeout = 2min});
      if (!page) return page;
      add_page(all, std::move(*page));
      if (all.next) progress.say(fmt::format("read {} of the broker's runs", all.runs.size()));
    }
    return all;
  };
  auto books = ask_from(period.from);
  if (const auto from = books ? start_of_kept(*books, period.from) : period.from;
      from < period.from) {
    books = ask_from(from);
  }
  // sacct has counted running jobs up to a moment after we started.
  if (books)
    return {CloudBooks::Access::kRead, std::move(*books), std::max(site.now, wall_clock())};
  const auto cause = fmt::format("cannot get the broker's books: {}", books.error().message);
  if (has_clouds(site.config)) {
    site.problems.error("failures", cause +
                                        "; time on cloud machines is left out. Start capacityd, "
                                        "or do without its books with --no-broker");
  } else {
    site.problems.warn("failures", cause + "; idle time and hardware faults are not shown");
  }
  return {.access = CloudBooks::Access::kUnreachable};
}

}  // namespace capacity::billing
