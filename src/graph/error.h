// The library's one exception type. The C API turns it into a status and a message.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <vector>

#include "dlcore.h"

namespace dlcore {

class Error : public std::runtime_error {
 public:
  Error(dlcore_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}
  dlcore_status status() const { return status_; }

 private:
  dlcore_status status_;
};

// A piece of a message. It refers to its value, so a check that passes formats nothing.
class Piece {
 public:
  Piece(const char* text) : text_(text) {}
  Piece(const std::string& text) : text_(text.c_str()) {}
  Piece(int number) : number_(number) {}
  Piece(int64_t number) : number_(number) {}
  Piece(size_t number) : number_(static_cast<int64_t>(number)) {}
  Piece(const std::vector<int64_t>& numbers) : numbers_(&numbers) {}
  void append_to(std::string& message) const;

 private:
  const char* text_ = nullptr;
  const std::vector<int64_t>* numbers_ = nullptr;
  int64_t number_ = 0;
};

std::string join(std::initializer_list<Piece> pieces);
[[noreturn]] void throw_error(dlcore_status status, std::initializer_list<Piece> pieces);

template <class... Pieces>
[[noreturn]] void fail(dlcore_status status, const Pieces&... pieces) {
  throw_error(status, {Piece(pieces)...});
}

// Checks that a model agrees with itself. During a run, the session blames the inputs instead.
template <class... Pieces>
void require(bool holds, const Pieces&... pieces) {
  if (!holds) fail(DLCORE_INVALID_MODEL, pieces...);
}

// Runs `action`, and puts `place` in front of the message of any failure.
template <class Action>
auto within(const std::string& place, Action&& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail(error.status(), place, ": ", error.what());
  }
}

}  // namespace dlcore
