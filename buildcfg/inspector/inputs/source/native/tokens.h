// Splits Python source, of any release, into logical lines of tokens.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace buildcfg {

struct Token {
  enum class Kind { kName, kLiteral, kOperator };
  Kind kind;
  int depth;  // of the brackets around it
  std::string_view text;

  bool is(std::string_view other) const { return text == other; }
  bool is_name() const { return kind == Kind::kName; }
  const char* end() const { return text.data() + text.size(); }
};

struct Line {
  int number = 0;
  int indent = -1;  // -1: the source has ended
  const char* start = nullptr;
  std::vector<Token> tokens;
};

class Tokenizer {
 public:
  Tokenizer(std::string_view source, int first_line);

  // Blank lines and comments are passed over.
  void read(Line& line);
  // False if a string or a bracket was left open, as in a file that was cut short.
  bool is_whole() const { return is_whole_; }

 private:
  char peek(size_t ahead = 0) const { return end_ - at_ > ptrdiff_t(ahead) ? at_[ahead] : '\0'; }
  bool skip_line_break();
  void skip_comment();
  int skip_indent();
  Token::Kind skip_token();
  void skip_string(bool has_fields, int nesting);
  void skip_field(int nesting);

  const char* at_;
  const char* end_;
  int line_;
  bool is_whole_ = true;
};

}  // namespace buildcfg
