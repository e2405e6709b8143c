// buildcfg.inspector.inputs.source._outline: the statements of Python source, without their
// expressions and without the bodies of functions. outline.py describes the result.
//
// Parsing all that `import torch` reaches with Python's `ast` takes longer than the import does.
#include "../../../../base/native/python_support.h"
// Python.h must come first.
#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "tokens.h"

namespace buildcfg {
namespace {

// As in outline.py.
enum Kind {
  kAssign,
  kDef,
  kClass,
  kFrom,
  kImport,
  kOther,
  kIf,
  kElif,
  kElse,
  kTry,
  kExcept,
  kFinally,
  kWith,
  kFor,
  kWhile,
  kBlock,
  kReturn,
  kRaise,
  kBreak,
  kContinue
};

constexpr int kDeepestBlock = 100;  // Python's own limit
constexpr std::array<std::pair<std::string_view, int>, 17> kKeywords = {{{"def", kDef},
                                                                         {"class", kClass},
                                                                         {"from", kFrom},
                                                                         {"import", kImport},
                                                                         {"if", kIf},
                                                                         {"elif", kElif},
                                                                         {"else", kElse},
                                                                         {"try", kTry},
                                                                         {"except", kExcept},
                                                                         {"finally", kFinally},
                                                                         {"with", kWith},
                                                                         {"for", kFor},
                                                                         {"while", kWhile},
                                                                         {"return", kReturn},
                                                                         {"raise", kRaise},
                                                                         {"break", kBreak},
                                                                         {"continue", kContinue}}};

using Cursor = const Token*;

struct Word {
  std::string_view owner;  // `sys` of `sys.path`; empty if any will do
  std::string_view name;
  long topic;
};

int kind_of(const Token& token) {
  for (const auto& [keyword, kind] : kKeywords) {
    if (token.is(keyword)) return kind;
  }
  return kOther;
}

Cursor find_outermost(Cursor first, Cursor last, std::string_view wanted) {
  return std::find_if(first, last, [&](const Token& t) { return t.depth == 0 && t.is(wanted); });
}

Owned name_of(std::string_view name) {
  return own(PyUnicode_DecodeUTF8(name.data(), static_cast<Py_ssize_t>(name.size()), "replace"));
}

Owned none() { return Owned(Py_NewRef(Py_None)); }

// Joins the tokens of a dotted name, and moves past them.
std::string take_dotted(Cursor& at, Cursor last) {
  std::string name;
  for (bool wants_name = true; at < last && !at->is("import"); ++at) {
    if (!at->is(".") && !(wants_name && (at->is_name() || at->is("*")))) break;
    wants_name = at->is(".");
    name += at->text;
  }
  return name;
}

// Pairs of the name that is imported and its alias, or None.
Owned imported_names(Cursor at, Cursor last) {
  List pairs;
  for (; at < last; ++at) {
    const std::string name = take_dotted(at, last);
    if (name.empty()) continue;
    const bool has_alias = last - at >= 2 && at->is("as");
    const Owned alias = has_alias ? name_of((++at)->text) : none();
    pairs.add(PyTuple_Pack(2, name_of(name).get(), alias.get()));
    if (at == last) break;
  }
  return Owned(pairs.release());
}

// Errs towards too many: every plain name among the targets, after `as`, or before `:=`.
Owned bound_names(Cursor first, Cursor targets_end, Cursor last) {
  List names;
  for (Cursor at = first; at < last; ++at) {
    const std::string_view before = at > first ? at[-1].text : "";
    const std::string_view after = at + 1 < last ? at[1].text : "";
    const bool is_plain = before != "." && after != "." && after != "[" && after != "(";
    const bool is_target = at < targets_end && is_plain;
    if (at->is_name() && (is_target || before == "as" || after == ":=")) {
      names.add(name_of(at->text).release());
    }
  }
  return Owned(names.release());
}

Cursor last_assignment(Cursor first, Cursor last) {
  Cursor found = first;
  for (Cursor at = first; at < last && !at->is("lambda"); ++at) {
    const bool compares = at->is("==") || at->is("!=") || at->is("<=") || at->is(">=");
    if (at->depth == 0 && at->text.back() == '=' && !compares) found = at;
  }
  return found;
}

// The dotted name that the expression starts by calling, or None.
Owned callee_of(Cursor at, Cursor last) {
  const std::string name = take_dotted(at, last);
  return !name.empty() && at < last && at->is("(") ? name_of(name) : none();
}

class Outliner {
 public:
  Outliner(std::string_view source, std::string_view part, int line, std::vector<Word> words,
           PyTypeObject* statement_type)
      : base_(source.data()),
        tokenizer_(part, line),
        words_(std::move(words)),
        statement_type_(statement_type) {
    for (const Word& word : words_) {
      lengths_[static_cast<unsigned char>(word.name[0])] |= length_bit(word.name);
    }
    tokenizer_.read(line_);
  }

  PyObject* outline() {
    long topics = 0;
    const Owned statements = block(-1, 0, topics);
    const Owned globals(globals_.release());
    const Owned attributes(attributes_.release());
    return Py_BuildValue("OlOOO", statements.get(), topics, globals.get(), attributes.get(),
                         is_whole_ && tokenizer_.is_whole() ? Py_True : Py_False);
  }

 private:
  struct Parts {
    int kind = kOther;
    int line = 0;
    std::string_view expression;
    long topics = 0;
    Owned names = none();
    Owned callee = none();
    Owned body = none();
  };

  static unsigned long long length_bit(std::string_view name) {
    return 1ULL << std::min<size_t>(name.size(), 63);
  }

  static std::string_view span(Cursor first, Cursor last) {
    if (first >= last) return {};
    return {first->text.data(), static_cast<size_t>(last[-1].end() - first->text.data())};
  }

  void add(List& statements, const Parts& parts) const {
    const Py_ssize_t start = parts.expression.empty() ? 0 : parts.expression.data() - base_;
    const Py_ssize_t end = start + static_cast<Py_ssize_t>(parts.expression.size());
    const std::array<PyObject*, 8> fields = {
        PyLong_FromLong(parts.kind),   PyLong_FromLong(parts.line),   PyLong_FromSsize_t(start),
        PyLong_FromSsize_t(end),       PyLong_FromLong(parts.topics), Py_NewRef(parts.names.get()),
        Py_NewRef(parts.callee.get()), Py_NewRef(parts.body.get())};
    // This is how tuple.__new__ makes an instance of a named tuple.
    Owned statement = own(PyType_GenericAlloc(statement_type_, fields.size()));
    Py_ssize_t position = 0;
    for (PyObject* field : fields)
      PyTuple_SetItem(statement.get(), position++, own(field).release());
    statements.add(statement.release());
  }

  // Also notes the names that a `global` statement declares.
  long topics_in(Cursor first, Cursor last) {
    long topics = 0;
    for (Cursor at = first; at < last; ++at) {
      if (!at->is_name()) continue;
      if (at->is("global") || at->is("nonlocal")) {
        for (Cursor name = at + 1; name < last; ++name) {
          if (name->is_name()) globals_.add(name_of(name->text).release());
        }
        last = at;  // so that a line of these words alone takes linear time
      }
      if ((lengths_[static_cast<unsigned char>(at->text[0])] & length_bit(at->text)) == 0) continue;
      const std::string_view owner = at - first >= 2 && at[-1].is(".") ? at[-2].text : "";
      for (const Word& word : words_) {
        if (at->is(word.name) && (word.owner.empty() || word.owner == owner)) topics |= word.topic;
      }
    }
    return topics;
  }

  // Each `owner.name` that the line is sure to read, with the line's number.
  void note_attributes(Cursor first, Cursor last) {
    const auto may_skip = [](const Token& t) {
      return t.is_name() &&
             (t.is("if") || t.is("lambda") || t.is("and") || t.is("or") || t.is("for") ||
              t.is("async") || t.is("type") || t.is("assert") || t.is("case") || t.is("del"));
    };
    last = std::find_if(first, last, may_skip) == last ? last : first;
    // The last name of a target is not read, and annotations may not be.
    const Cursor equals = last_assignment(first, last);
    if (equals == first && last - first > 1 && first[1].is(":")) return;
    for (Cursor at = first; last - at >= 3; ++at) {
      const bool is_read = at >= equals || (last - at > 3 && at[3].is("."));
      const bool is_pair = at->is_name() && at[1].is(".") && at[2].is_name();
      if (is_read && is_pair && (at == first || !at[-1].is("."))) {
        attributes_.add(
            Py_BuildValue("OOi", name_of(at->text).get(), name_of(at[2].text).get(), line_.number));
      }
    }
  }

  // NOLINTNEXTLINE(misc-no-recursion): kDeepestBlock bounds it.
  Owned block(int outer_indent, int depth, long& topics) {
    if (depth > kDeepestBlock) throw std::invalid_argument("too many levels of indentation");
    List statements;
    while (line_.indent > outer_indent) {
      const Cursor first = line_.tokens.data();
      const Cursor last = first + line_.tokens.size();
      const int kind = kind_of(first[first->is("async") && last - first > 1 ? 1 : 0]);
      if (depth == 0 && (kind == kOther || kind == kClass)) note_attributes(first, last);
      if (depth == 0 && kind == kIf) note_attributes(first + 1, find_outermost(first, last, ":"));
      const bool has_body = kind == kDef || kind == kClass || (kind >= kIf && kind <= kWhile);
      if (has_body || last[-1].is(":")) {
        const Parts parts = compound(has_body ? kind : kBlock, depth);
        topics |= parts.topics;
        add(statements, parts);
      } else {
        topics |= simple_statements(statements, first, last);
        tokenizer_.read(line_);
      }
    }
    return Owned(statements.release());
  }

  // NOLINTNEXTLINE(misc-no-recursion): kDeepestBlock bounds it.
  Parts compound(int kind, int depth) {
    const Cursor last = line_.tokens.data() + line_.tokens.size();
    const bool is_async = line_.tokens[0].is("async");
    const Cursor first = std::min<Cursor>(line_.tokens.data() + (is_async ? 2 : 1), last);
    const Cursor colon = find_outermost(first, last, ":");
    const Cursor rest = colon < last ? colon + 1 : last;
    const int indent = line_.indent;
    Parts parts{kind, line_.number, span(first, colon), topics_in(first, colon)};
    if (colon == last) is_whole_ = false;
    if (kind == kDef || kind == kClass) {
      parts.names = name_of(first < colon ? first->text : "");
      if (is_async) parts.kind = kClass;  // calling it runs nothing either
      skip_body(parts, rest, last, kind == kClass && depth == 0);
      return parts;
    }
    parts.names =
        bound_names(first, kind == kFor ? find_outermost(first, colon, "in") : first, colon);
    parts.callee = callee_of(first, colon);
    if (rest < last) {
      List statements;
      parts.topics |= simple_statements(statements, rest, last);
      parts.body = Owned(statements.release());
      tokenizer_.read(line_);
    } else {
      tokenizer_.read(line_);
      if (line_.indent <= indent) is_whole_ = false;
      parts.body = block(indent, depth + 1, parts.topics);
    }
    return parts;
  }

  void skip_body(Parts& parts, Cursor rest, Cursor last, bool runs_now) {
    const int indent = line_.indent;
    const bool is_inline = rest < last;
    const char* start = is_inline ? rest->text.data() : nullptr;
    const char* end = last[-1].end();
    int number = line_.number;
    int body_indent = 0;
    parts.topics |= topics_in(rest, last);
    for (tokenizer_.read(line_); line_.indent > indent; tokenizer_.read(line_)) {
      if (start == nullptr) {
        start = line_.start;
        number = line_.number;
        body_indent = line_.indent;
      }
      if (runs_now && line_.indent == body_indent && kind_of(line_.tokens[0]) == kOther) {
        note_attributes(line_.tokens.data(), line_.tokens.data() + line_.tokens.size());
      }
      parts.topics |= topics_in(line_.tokens.data(), line_.tokens.data() + line_.tokens.size());
      end = line_.tokens.back().end();
    }
    if (start == nullptr) is_whole_ = false;
    const Py_ssize_t offset = (start == nullptr ? end : start) - base_;
    parts.body = own(Py_BuildValue("nni", offset, static_cast<Py_ssize_t>(end - base_), number));
  }

  long simple_statements(List& statements, Cursor first, Cursor last) {
    long topics = 0;
    while (first < last) {
      const Cursor end = find_outermost(first, last, ";");
      const bool does_nothing = first->kind == Token::Kind::kLiteral || first->is("@");
      if (first < end && !does_nothing) {
        const Parts parts = simple(first, end);
        topics |= parts.topics;
        add(statements, parts);
      } else {
        topics |= topics_in(first, end);
      }
      first = end < last ? end + 1 : last;
    }
    return topics;
  }

  Parts simple(Cursor first, Cursor last) {
    Parts parts{kind_of(*first), line_.number, span(first + 1, last), topics_in(first, last)};
    if (parts.kind == kImport) {
      parts.names = imported_names(first + 1, last);
    } else if (parts.kind == kFrom) {
      Cursor at = first + 1;
      parts.callee = name_of(take_dotted(at, last));
      if (last - at < 2) is_whole_ = false;
      parts.names = imported_names(at < last ? at + 1 : last, last);
    } else if (parts.kind >= kReturn) {
      parts.callee = callee_of(first + 1, last);
    } else {
      const Cursor equals = last_assignment(first, last);
      const Cursor value = equals == first ? first : equals + 1;
      const bool has_one_target = equals > first && (equals == first + 1 || first[1].is(":"));
      const bool is_plain = has_one_target && first->is_name() && equals->is("=");
      parts.kind = is_plain ? kAssign : kOther;
      parts.names = is_plain ? name_of(first->text) : bound_names(first, equals, last);
      parts.expression = span(is_plain ? value : first, last);
      parts.callee = callee_of(value, last);
    }
    return parts;
  }

  const char* base_;
  Tokenizer tokenizer_;
  std::vector<Word> words_;
  PyTypeObject* statement_type_;
  std::array<unsigned long long, 256> lengths_{};  // of the words, by their first letter
  Line line_;
  List globals_;
  List attributes_;
  bool is_whole_ = true;
};

std::vector<Word> words_of(PyObject* table) {
  std::vector<Word> words;
  PyObject* spelling = nullptr;
  PyObject* topic = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(table, &at, &spelling, &topic) != 0;) {
    const std::string_view word = bytes_of(spelling);
    const size_t dot = word.find('.');
    const bool has_owner = dot != std::string_view::npos;
    const std::string_view name = has_owner ? word.substr(dot + 1) : word;
    if (name.empty()) throw std::invalid_argument("a word is empty");
    words.push_back({has_owner ? word.substr(0, dot) : "", name, PyLong_AsLong(topic)});
  }
  return words;
}

PyObject* outline(PyObject* arguments) {
  PyObject* text = nullptr;
  PyObject* words = nullptr;
  Py_ssize_t start = 0;
  Py_ssize_t end = 0;
  int line = 0;
  PyTypeObject* type = nullptr;
  succeed(PyArg_ParseTuple(arguments, "SnniO!O!", &text, &start, &end, &line, &PyDict_Type, &words,
                           &PyType_Type, &type));
  if (PyType_IsSubtype(type, &PyTuple_Type) == 0) throw std::invalid_argument("not a tuple type");
  const std::string_view source = bytes_of(text);
  return Outliner(source, source.substr(start, end - start), line, words_of(words), type).outline();
}

PyMethodDef methods[] = {{"outline", guarded<outline>, METH_VARARGS, nullptr},
                         {nullptr, nullptr, 0, nullptr}};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_outline", nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace
}  // namespace buildcfg

// NOLINTNEXTLINE(bugprone-reserved-identifier): Python fixes this name.
PyMODINIT_FUNC PyInit__outline() { return PyModuleDef_Init(&buildcfg::definition); }
