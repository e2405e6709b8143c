#include "graph/error.h"

namespace dlcore {

void Piece::append_to(std::string& message) const {
  if (text_ != nullptr) {
    message += text_;
  } else if (numbers_ != nullptr) {
    constexpr size_t kMostShown = 20;
    message += '[';
    for (size_t i = 0; i < numbers_->size() && i < kMostShown; ++i) {
      if (i > 0) message += ", ";
      message += std::to_string((*numbers_)[i]);
    }
    message += numbers_->size() > kMostShown ? ", ...]" : "]";
  } else {
    message += std::to_string(number_);
  }
}

std::string join(std::initializer_list<Piece> pieces) {
  std::string message;
  for (const Piece& piece : pieces) piece.append_to(message);
  return message;
}

void throw_error(dlcore_status status, std::initializer_list<Piece> pieces) {
  throw Error(status, join(pieces));
}

}  // namespace dlcore
