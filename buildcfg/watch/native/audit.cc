// The LD_AUDIT module of `buildcfg run`. watch/protocol.py describes what it says.
//
// It connects afresh for each message, so the program never meets a descriptor of ours, a fork
// needs no care, and a supervisor that has gone costs one failed call. The loader holds its lock
// around every callback, so the globals need none.
#include <fcntl.h>
#include <link.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "system.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

namespace audit {
namespace {

constexpr unsigned long kLongestPath = 4096;
constexpr int kMostVariables = 16384;

sockaddr_un supervisor;  // an empty path: we are not reporting
char history[32];        // the supervisor's name for what this process has loaded so far
char caller[kLongestPath];
char outgoing[16384], reply[8192], path[kLongestPath];
char* new_environment[kMostVariables];

link_map* program;
link_map* opened;  // what the dlopen under way has asked for
bool started, changing;

class Message {
 public:
  explicit Message(const char* kind) {
    if (supervisor.sun_path[0] == 0) return;
    socket_ = system_call(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC);
    if (system_call(SYS_connect, socket_, &supervisor, sizeof supervisor) < 0) close();
    add(kind);
    add(history);
    add(system_call(SYS_getcwd, path, sizeof path) > 0 ? path : "/");
  }
  Message(const Message&) = delete;
  Message& operator=(const Message&) = delete;
  ~Message() {
    flush();
    close();
  }

  void add(const char* field) {
    do {
      if (used_ == sizeof outgoing) flush();
      outgoing[used_++] = *field;
    } while (*field++ != 0);
  }

  // Waits for the supervisor, and returns its order. Without an answer we stop reporting.
  const char* ask() {
    flush();
    system_call(SYS_shutdown, socket_, SHUT_WR);
    unsigned long size = 0;
    for (long got = 1; got > 0; size += got > 0 ? got : 0) {
      got = system_call(SYS_read, socket_, reply + size, sizeof reply - 2 - size);
    }
    reply[size] = reply[size + 1] = 0;
    if (size == 0) supervisor.sun_path[0] = 0;
    copy(history, reply);
    const char* order = reply;
    while (*order++ != 0) continue;
    return order;
  }

 private:
  void flush() {
    for (unsigned long sent = 0; sent < used_ && socket_ >= 0;) {
      const long part =
          system_call(SYS_sendto, socket_, outgoing + sent, used_ - sent, MSG_NOSIGNAL);
      if (part <= 0) close();
      sent += part;
    }
    used_ = 0;
  }

  void close() {
    if (socket_ >= 0) raw_system_call(SYS_close, socket_, 0, 0, 0);
    socket_ = -1;
  }

  long socket_ = -1;
  unsigned long used_ = 0;
};

struct SearchList {  // glibc's r_scope_elem
  link_map** maps;
  unsigned count;
};

bool is_readable(const void* address) {
  constexpr long kBadAddress = -14;
  return system_call(SYS_faccessat, AT_FDCWD, address, 0) != kBadAddress;
}

// The audit interface does not give dlopen's flags, but the private part of link_map shows their
// effect. Its layout differs between releases, so we look in the program's map for the first entry
// of its table of scopes: a pointer back to its own search list, which starts with the program.
struct PrivateFields {
  int first_scope = 0;  // in words; 0 if not found
  long search_list = 0;
};

void* const* words_of(const link_map* map) { return reinterpret_cast<void* const*>(map); }

const PrivateFields& private_fields() {
  static PrivateFields found;
  constexpr int kWordsSearched = 136;  // inside the structure, or the name allocated with it
  void* const* words = words_of(program);
  for (int n = 0; found.first_scope == 0 && n < kWordsSearched; ++n) {
    if (words[n] <= words || words[n] >= words + n) continue;
    const auto* list = static_cast<const SearchList*>(words[n]);
    if (list->count > 0 && is_readable(list->maps) && list->maps[0] == program) {
      found.first_scope = n;
      found.search_list = static_cast<void* const*>(words[n]) - words;
    }
  }
  return found;
}

// The program's search list is the global scope.
const SearchList* global_scope() {
  const int first_scope = private_fields().first_scope;
  return first_scope ? static_cast<const SearchList*>(words_of(program)[first_scope]) : nullptr;
}

// RTLD_DEEPBIND puts the opened library's own search list before the global one.
bool binds_deep(const link_map* map) {
  const PrivateFields& fields = private_fields();
  void* const* words = words_of(map);
  return fields.first_scope && words[fields.first_scope] == words + fields.search_list;
}

// Starts the program again, before any of its code has run, with one variable replaced.
void restart(char** arguments, char** environment, const char* setting) {
  int count = 0;
  new_environment[count++] = const_cast<char*>(setting);
  for (; *environment != nullptr; ++environment) {
    if (count + 1 == kMostVariables) return;
    if (!after(*environment, "GLIBC_TUNABLES=")) new_environment[count++] = *environment;
  }
  system_call(SYS_execve, path, arguments, new_environment);
}

__attribute__((constructor)) void announce(int, char** arguments, char** environment) {
  supervisor.sun_family = AF_UNIX;
  for (char** variable = environment; variable != nullptr && *variable != nullptr; ++variable) {
    if (const char* value = after(*variable, "BUILDCFG_WATCH=")) copy(supervisor.sun_path, value);
  }
  if (supervisor.sun_path[0] == 0) return;
  Message message("start");
  const long size = system_call(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", path, sizeof path - 1);
  path[size > 0 ? size : 0] = 0;
  message.add(path);
  message.add(arguments[0] != nullptr ? arguments[0] : "");
  for (char** variable = environment; *variable != nullptr; ++variable) message.add(*variable);
  if (const char* setting = after(message.ask(), "restart ")) {
    restart(arguments, environment, setting);
  }
}

void report_objects() {
  Message message("objects");
  message.add(caller);
  message.add(started && opened != nullptr && binds_deep(opened) ? "deep" : "plain");
  for (link_map* map = program->l_next; map != nullptr; map = map->l_next) {
    if (map->l_name[0] != 0) message.add(map->l_name);
  }
  message.add("");
  if (const SearchList* scope = started ? global_scope() : nullptr) {
    for (unsigned n = 1; n < scope->count; ++n) message.add(scope->maps[n]->l_name);
  }
  if (after(message.ask(), "stop")) system_call(SYS_exit_group, 1);
}

unsigned count_objects() {
  unsigned count = 0;
  for (link_map* map = program; map != nullptr; map = map->l_next) ++count;
  return count;
}

}  // namespace

EXPORT unsigned la_version(unsigned) { return 1; }

EXPORT unsigned la_objopen(link_map* map, Lmid_t space, uintptr_t*) {
  if (program == nullptr && space == LM_ID_BASE) program = map;
  if (opened == nullptr) opened = map;
  return 0;  // we need not see bindings, so calls keep their speed
}

// The first search of a dlopen comes before the loader announces any change.
EXPORT char* la_objsearch(const char* name, uintptr_t* cookie, unsigned origin) {
  if (origin == LA_SER_ORIG && started && !changing) {
    copy(caller, reinterpret_cast<link_map*>(*cookie)->l_name);
    Message message("attempt");
    message.add(caller);
    message.add(name);
  }
  return const_cast<char*>(name);
}

// "Consistent" comes when the new objects are mapped and before their initialisers run.
EXPORT void la_activity(uintptr_t* cookie, unsigned activity) {
  static unsigned reported = 0;
  changing = activity != LA_ACT_CONSISTENT;
  if (activity != LA_ACT_ADD) {
    const bool ours = !changing && reinterpret_cast<link_map*>(*cookie) == program;
    if (ours && count_objects() != reported) {
      reported = count_objects();
      report_objects();
    }
    started |= ours;
    opened = nullptr;
  }
}

}  // namespace audit
