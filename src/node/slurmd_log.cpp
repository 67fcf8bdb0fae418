#include "node/slurmd_log.h"

#include <fstream>
#include <vector>

#include "capacity/text.h"

namespace capacity::node {
namespace {

constexpr std::size_t kErrorsKept = 3;
constexpr std::size_t kLongestError = 190;
constexpr std::uintmax_t kLargestRead = 1U << 20U;

std::uintmax_t size_of(const std::filesystem::path& file) {
  std::error_code error;
  const auto size = std::filesystem::file_size(file, error);
  return error ? 0 : size;
}

// From "[job 42] prolog failed status=1:0".
JobId job_whose_prolog_failed(std::string_view error) {
  constexpr std::string_view kStart = "[job ";
  const auto end = error.find("] prolog failed");
  if (!error.starts_with(kStart) || end == std::string_view::npos) return {};
  return {static_cast<std::uint32_t>(
      parse_count(error.substr(kStart.size(), end - kStart.size())).value_or(0))};
}

}  // namespace

void SlurmdErrors::take(std::string_view lines) {
  for (const auto line : split(lines, '\n')) {
    // Whatever slurmd complained of before this did not stop it.
    if (line.find("slurmd started on ") != std::string_view::npos) last_.clear();
    const auto level = std::min(line.find("error: "), line.find("fatal: "));
    if (level == std::string_view::npos) continue;
    const auto error = one_line(trim(line.substr(line.find(' ', level))), kLongestError);
    if (const auto job = job_whose_prolog_failed(error); job != JobId{}) failed_job_ = job;
    if (contains(last_, error)) continue;
    last_.push_back(error);
    if (last_.size() > kErrorsKept) last_.pop_front();
  }
}

std::string SlurmdErrors::text() const { return join({last_.begin(), last_.end()}, "; "); }

Tail::Tail(std::filesystem::path file) : file_(std::move(file)), offset_(size_of(file_)) {}

std::string Tail::read() {
  const auto size = size_of(file_);
  // A file that has shrunk was rotated.
  if (size < offset_) offset_ = 0;
  if (size == offset_) return "";
  offset_ = std::max(offset_, size - std::min(size, kLargestRead));
  std::string text(size - offset_, '\0');
  std::ifstream stream(file_);
  stream.seekg(static_cast<std::streamoff>(offset_)).read(text.data(), std::ssize(text));
  text.resize(text.rfind('\n') + 1);
  offset_ += text.size();
  return text;
}

void Tail::shorten() {
  if (offset_ < kLargestRead) return;
  std::error_code error;
  std::filesystem::resize_file(file_, 0, error);
  if (!error) offset_ = 0;
}

}  // namespace capacity::node
