#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

// What is done to every column of every row. Columns are a few bytes long, so calls into the
// standard library would cost more than their work, and these must be inlined.
namespace capacity::billing {

template <class Word>
Word load_word(const char* at) {
  Word word;
  std::memcpy(&word, at, sizeof word);
  return word;
}

// All the bytes of a text of up to 8, and the last 8 of a longer one.
inline std::uint64_t last_word(std::string_view text) {
  const char* at = text.data();
  const auto size = text.size();
  if (size >= 8) return load_word<std::uint64_t>(at + size - 8);
  if (size >= 4) {
    return std::uint64_t{load_word<std::uint32_t>(at)} << 32U |
           load_word<std::uint32_t>(at + size - 4);
  }
  const auto byte = [&](std::size_t i) -> std::uint64_t {
    return static_cast<unsigned char>(at[i]);
  };
  return size == 0 ? 0 : byte(0) << 16U | byte(size / 2) << 8U | byte(size - 1);
}

inline std::uint64_t mix_hash(std::uint64_t hash, std::uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
  return hash ^ hash >> 32U;
}

inline std::size_t hash_text(std::string_view text) {
  std::uint64_t hash = text.size();
  for (std::size_t at = 0; at + 8 < text.size(); at += 8) {
    hash = mix_hash(hash, load_word<std::uint64_t>(text.data() + at));
  }
  return mix_hash(mix_hash(hash, last_word(text)), 0);
}

inline bool same_text(std::string_view a, std::string_view b) {
  if (a.size() != b.size() || last_word(a) != last_word(b)) return false;
  if (a.size() > 16) return a == b;
  return a.size() <= 8 || load_word<std::uint64_t>(a.data()) == load_word<std::uint64_t>(b.data());
}

// Takes the digits off the front of `text`. False if there are none, or the number is too large.
inline bool take_number(std::string_view& text, std::uint32_t& number) {
  std::uint64_t value = 0;
  std::size_t at = 0;
  for (; at < text.size(); ++at) {
    const std::uint64_t digit = static_cast<unsigned char>(text[at]) - std::uint64_t{'0'};
    if (digit > 9) break;
    value = value * 10 + digit;
  }
  text.remove_prefix(at);
  number = static_cast<std::uint32_t>(value);
  return at > 0 && at <= 10 && value <= UINT32_MAX;
}

inline bool read_number(std::string_view text, std::uint32_t& number) {
  return take_number(text, number) && text.empty();
}

// A bit for each of the 64 bytes that is `wanted`.
inline std::uint64_t match_bits(const char* bytes, char wanted) {
  std::uint64_t bits = 0;
#ifdef __SSE2__
  for (unsigned at = 0; at < 64; at += 16) {
    const auto equal = _mm_cmpeq_epi8(load_word<__m128i>(bytes + at), _mm_set1_epi8(wanted));
    bits |= static_cast<std::uint64_t>(_mm_movemask_epi8(equal)) << at;
  }
#else
  for (unsigned at = 0; at < 64; ++at) bits |= std::uint64_t{bytes[at] == wanted} << at;
#endif
  return bits;
}

// Calls `visit` with each position of `wanted`, in order.
template <class Visit>
void each_position(std::string_view text, char wanted, Visit visit) {
  const auto visit_bits = [&](std::size_t base, std::uint64_t bits) {
    for (; bits != 0; bits &= bits - 1) visit(base + std::countr_zero(bits));
  };
  std::size_t base = 0;
  for (; base + 64 <= text.size(); base += 64) visit_bits(base, match_bits(&text[base], wanted));
  if (base > 0 && base < text.size()) {
    // The last 64 bytes overlap those that were visited.
    visit_bits(base, match_bits(&text[text.size() - 64], wanted) >> (base + 64 - text.size()));
  } else if (base == 0 && !text.empty()) {
    std::array<char, 64> padded{};
    std::memcpy(padded.data(), text.data(), text.size());
    visit_bits(0, match_bits(padded.data(), wanted) & ~(~std::uint64_t{0} << text.size()));
  }
}

}  // namespace capacity::billing
