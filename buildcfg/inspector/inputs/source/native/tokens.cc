#include "tokens.h"

#include <algorithm>
#include <array>

namespace buildcfg {
namespace {

constexpr int kTabWidth = 8;
constexpr int kDeepestField = 150;  // Python's own limit

using CharacterSet = std::array<bool, 256>;

constexpr CharacterSet set_of(std::string_view characters, bool with_non_ascii = false) {
  CharacterSet set{};
  for (const char c : characters) set[static_cast<unsigned char>(c)] = true;
  for (size_t c = 128; c < set.size(); ++c) set[c] = with_non_ascii;
  return set;
}

constexpr CharacterSet kOfWords =
    set_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_", true);
constexpr CharacterSet kNotableInStrings = set_of("'\"\\\n\r{");
constexpr CharacterSet kLineBreaks = set_of("\n\r");

// The first character from `at` on that is, or is not, in the set.
const char* first_where(const CharacterSet& set, bool is_in, const char* at, const char* end) {
  while (at < end && set[static_cast<unsigned char>(*at)] != is_in) ++at;
  return at;
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_quote(char c) { return c == '"' || c == '\''; }
bool is_one_of(char c, std::string_view characters) {
  return std::find(characters.begin(), characters.end(), c) != characters.end();
}

bool is_string_prefix(std::string_view word) {
  return word.size() <= 2 && word.find_first_not_of("rRbBuUfFtT") == std::string_view::npos;
}

}  // namespace

Tokenizer::Tokenizer(std::string_view source, int first_line)
    : at_(source.data()), end_(source.data() + source.size()), line_(first_line) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (source.substr(0, kByteOrderMark.size()) == kByteOrderMark) at_ += kByteOrderMark.size();
}

bool Tokenizer::skip_line_break() {
  if (peek() != '\n' && peek() != '\r') return false;
  at_ += peek() == '\r' && peek(1) == '\n' ? 2 : 1;
  ++line_;
  return true;
}

void Tokenizer::skip_comment() { at_ = first_where(kLineBreaks, true, at_, end_); }

int Tokenizer::skip_indent() {
  constexpr std::string_view kLevel = "    ";
  int indent = 0;
  for (; end_ - at_ >= 4 && std::string_view(at_, 4) == kLevel; at_ += 4) indent += 4;
  for (;; ++at_) {
    if (peek() == ' ') {
      ++indent;
    } else if (peek() == '\t') {
      indent += kTabWidth - indent % kTabWidth;
    } else if (peek() == '\f') {
      indent = 0;
    } else {
      return indent;
    }
  }
}

void Tokenizer::read(Line& line) {
  line.tokens.clear();
  do {
    line.start = at_;
    line.indent = skip_indent();
    if (peek() == '#') skip_comment();
  } while (skip_line_break());
  line.number = line_;
  int depth = 0;
  while (at_ < end_) {
    const char* start = at_;
    const char c = *at_;
    if (c == ' ' || c == '\t' || c == '\f') {
      ++at_;
    } else if (c == '#') {
      skip_comment();
    } else if (c == '\\') {
      ++at_;
      skip_line_break();
    } else if (skip_line_break()) {
      if (depth == 0 && !line.tokens.empty()) return;
    } else {
      if ((c == ')' || c == ']' || c == '}') && depth > 0) --depth;
      const Token::Kind kind = skip_token();
      line.tokens.push_back({kind, depth, {start, static_cast<size_t>(at_ - start)}});
      if (c == '(' || c == '[' || c == '{') ++depth;
    }
  }
  if (depth > 0) is_whole_ = false;
  if (line.tokens.empty()) line.indent = -1;
}

Token::Kind Tokenizer::skip_token() {
  const char* start = at_;
  at_ = first_where(kOfWords, false, at_, end_);
  if (at_ != start) {
    if (is_digit(*start)) return Token::Kind::kLiteral;
    const std::string_view word(start, at_ - start);
    if (!is_quote(peek()) || !is_string_prefix(word)) return Token::Kind::kName;
    skip_string(word.find_first_of("fFtT") != std::string_view::npos, 0);
    return Token::Kind::kLiteral;
  }
  if (is_quote(*at_)) {
    skip_string(false, 0);
    return Token::Kind::kLiteral;
  }
  if (*at_ == '\0') is_whole_ = false;
  // Only the operators that end in = matter here: they must not be taken for a plain assignment.
  if (peek(1) == *at_ && is_one_of(*at_, "<>*/")) ++at_;
  at_ += peek(1) == '=' && is_one_of(*at_, "=!<>:+-*/%&|^@") ? 2 : 1;
  return Token::Kind::kOperator;
}

// NOLINTNEXTLINE(misc-no-recursion): kDeepestField bounds it.
void Tokenizer::skip_string(bool has_fields, int nesting) {
  const char quote = *at_;
  const int width = peek(1) == quote && peek(2) == quote ? 3 : 1;
  at_ += width;
  while ((at_ = first_where(kNotableInStrings, true, at_, end_)) < end_) {
    const char c = *at_;
    if (c == quote && (width == 1 || (peek(1) == quote && peek(2) == quote))) {
      at_ += width;
      return;
    }
    if (c == '\\') {
      ++at_;
      if (!skip_line_break() && at_ < end_ && *at_ != '{') ++at_;
    } else if (c == '\n' || c == '\r') {
      if (width == 1) break;
      skip_line_break();
    } else if (c == '{' && has_fields && nesting < kDeepestField) {
      ++at_;
      if (peek() == '{') {
        ++at_;
      } else {
        skip_field(nesting + 1);
      }
    } else {
      ++at_;
    }
  }
  is_whole_ = false;
}

// Since Python 3.12 the expression in a field may hold any quote. Its format is plain text.
// NOLINTNEXTLINE(misc-no-recursion): kDeepestField bounds it.
void Tokenizer::skip_field(int nesting) {
  int depth = 0;
  while (at_ < end_) {
    const char c = *at_;
    if (depth == 0 && (c == '}' || c == ':')) return;
    if (is_quote(c)) {
      skip_string(is_one_of(at_[-1], "fF"), nesting);
    } else if (!skip_line_break()) {
      if (is_one_of(c, "([{")) ++depth;
      if (is_one_of(c, ")]}") && depth > 0) --depth;
      ++at_;
    }
  }
}

}  // namespace buildcfg
