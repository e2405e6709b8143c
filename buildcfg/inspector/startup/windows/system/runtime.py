"""The C runtime's start-up, heap, locale and deaths, in both msvcrt.dll's and the UCRT's names."""

import re
import string
import struct

from buildcfg.inspector.startup._interpreter import Stop
from buildcfg.inspector.startup.guest import MOST_INITIALISERS
from buildcfg.inspector.startup.outcome import Reason
from buildcfg.inspector.startup.windows.state import WindowsState, encoded, signed, unsigned
from buildcfg.inspector.startup.windows.system.kernel import variable
from buildcfg.inspector.startup.windows.system.table import (
    MODELS,
    VARIABLES,
    Model,
    constant,
    guessed,
    model,
    native,
    text_model,
)

# These are in no DLL. The first goes in each slot of a table of constructors; we call the second.
CONSTRUCTOR, RESUME = "a constructor", "the rest of an entry point"
_SIGABRT = 22
_EPOCH = 1_700_000_000
_DAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday"
_MONTHS = "January February March April May June July August September October November December"
_UPPER, _LOWER, _DIGIT, _SPACE, _PUNCTUATION, _CONTROL, _BLANK, _HEX, _LETTER = (
    1 << n for n in range(9)
)
_MEMBERS = {
    _UPPER: string.ascii_uppercase,
    _LOWER: string.ascii_lowercase,
    _DIGIT: string.digits,
    _SPACE: string.whitespace,
    _PUNCTUATION: string.punctuation,
    _CONTROL: "".join(map(chr, [*range(32), 127])),
    _BLANK: " ",
    _HEX: string.hexdigits,
    _LETTER: string.ascii_letters,
}
CLASSES = [sum(bit for bit, text in _MEMBERS.items() if chr(code) in text) for code in range(256)]
_ALPHANUMERIC = _LETTER | _DIGIT
_TESTS = {
    "alpha": _LETTER,
    "upper": _UPPER,
    "lower": _LOWER,
    "digit": _DIGIT,
    "xdigit": _HEX,
    "space": _SPACE,
    "punct": _PUNCTUATION,
    "cntrl": _CONTROL,
    "alnum": _ALPHANUMERIC,
    "graph": _ALPHANUMERIC | _PUNCTUATION,
    "print": _ALPHANUMERIC | _PUNCTUATION | _BLANK,
}

native("malloc", "malloc _malloc_base ??2@YAPEAX_K@Z ??_U@YAPEAX_K@Z")
native("calloc", "calloc _calloc_base")
native("realloc", "realloc _realloc_base")
native("free", "free _free_base _aligned_free ??3@YAXPEAX@Z ??_V@YAXPEAX@Z")
native("_aligned_malloc", "_aligned_malloc")
native("malloc_usable_size", "_msize")
constant(
    0,
    """_lock _unlock _lock_locales _unlock_locales __set_app_type _set_app_type __setusermatherr
    _configure_narrow_argv _configure_wide_argv _initialize_narrow_environment _set_fmode
    _initialize_wide_environment _initialize_onexit_table _register_onexit_function _crt_atexit
    atexit _crt_at_quick_exit _execute_onexit_table _register_thread_local_exe_atexit_callback
    _set_new_mode _configthreadlocale _set_new_handler _callnewh _set_invalid_parameter_handler
    _set_thread_local_invalid_parameter_handler _set_abort_behavior _set_error_mode _fpreset _cexit
    set_terminate _get_terminate _set_purecall_handler _seh_filter_dll _seh_filter_exe _XcptFilter
    __CppXcptFilter ___lc_codepage_func ___lc_collate_cp_func srand _tzset __lconv_init _free_locale
    __std_type_info_destroy_list _CrtSetReportMode _CrtSetDbgFlag __telemetry_main_invoke_trigger
    __telemetry_main_return_trigger""",
)
# For a process whose msvcp140.dll has no file. Its streams and locales are not modelled.
constant(
    0,
    """_Mtx_init_in_situ _Mtx_destroy_in_situ _Mtx_lock _Mtx_trylock _Mtx_unlock _Cnd_init_in_situ
    _Cnd_signal _Cnd_broadcast _Smtx_lock_exclusive _Smtx_unlock_exclusive _Smtx_lock_shared
    _Smtx_unlock_shared ??0_Lockit@std@@QEAA@H@Z ??1_Lockit@std@@QEAA@XZ""",
)
constant(1, "___mb_cur_max_func _onexit __dllonexit")
guessed(0, "_Gettnames _W_Gettnames")
guessed(0, "_putenv _putenv_s _wputenv _wputenv_s _controlfp _control87 _controlfp_s")
VARIABLES.update(
    dict.fromkeys(("_fmode", "_commode", "__initenv", "__winitenv", "_acmdln", "_wcmdln"), b""),
    __mb_cur_max=b"\1",
)


@model("_initterm")
def _call_table(state: WindowsState, start: int, end: int) -> int:
    functions = _table(state, start, end)
    if state.awaits_constructors and not state.image.constructor_slots:
        return state.reach_constructors(functions)
    for function in functions:
        state.call(function)
    return 0


@model("_initterm_e")
def _call_until_error(state: WindowsState, start: int, end: int) -> int:
    return next(filter(None, (unsigned(state.call(each)) for each in _table(state, start, end))), 0)


def _table(state: WindowsState, start: int, end: int) -> list[int]:
    count = min(max(end - start, 0) // 8, MOST_INITIALISERS)
    return list(filter(None, struct.unpack(f"<{count}Q", state.read(start, 8 * count))))


def _constructor(state: WindowsState) -> int:
    return state.reach_constructors(state.image.constructors) if state.awaits_constructors else 0


MODELS[CONSTRUCTOR] = Model(_constructor, 0, {})
MODELS[RESUME] = Model(WindowsState.resume, 0, {})


@model("abort _purecall _invoke_watson _invalid_parameter_noinfo_noreturn")
def _abort(state: WindowsState) -> int:
    raise Stop(Reason.ABORT, 0)


@model("raise")
def _raise(state: WindowsState, number: int) -> int:
    if unsigned(number) != _SIGABRT:
        state.guess()
    return _abort(state)


@model("signal")
def _set_handler(state: WindowsState) -> int:
    state.guess()
    return 0


@text_model("_assert", "_wassert")
def _assertion(state: WindowsState, text: int, file: int, line: int, *, is_wide: bool) -> int:
    place = f"file {state.name(file, is_wide)}, line {unsigned(line)}"
    state.print(
        f"Assertion failed: {state.name(text, is_wide)}, {place}\n".encode(errors="replace")
    )
    return _abort(state)


for _name in ("errno", "doserrno"):
    model(f"_{_name} __{_name}", name=_name)(lambda state, *, name: state.variable(name))


@model("__p__fmode __p__commode __p___initenv __p___winitenv __p__acmdln __p__wcmdln")
@model("___lc_locale_name_func ___lc_handle_func _get_initial_narrow_environment")
def _nothing_set(state: WindowsState) -> int:
    return state.variable("nothing set", bytes(64))


def _argv(state: WindowsState, is_wide: bool) -> int:
    """The program's name alone. An empty environment follows it."""
    state.guess()
    name = state.add(encoded(f"{state.layout.process.program.name}\0", is_wide))
    return state.add(struct.pack("<3Q", name, 0, 0))


@text_model("__getmainargs", "__wgetmainargs")
def _arguments(state: WindowsState, count: int, vector: int, rest: int, *, is_wide: bool) -> int:
    state.put(count, "<I", 1)
    state.put(vector, "<Q", _argv(state, is_wide))
    state.put(rest, "<Q", state.word(vector) + 16)
    return 0


@model("__p___argc")
def _argument_count(state: WindowsState) -> int:
    state.guess()
    return state.variable("argc", b"\1")


@text_model("__p___argv", "__p___wargv")
def _argument_vector(state: WindowsState, *, is_wide: bool) -> int:
    return state.add(struct.pack("<Q", _argv(state, is_wide)))


@model("__p__environ __p__wenviron")
def _environment(state: WindowsState) -> int:
    state.guess()
    return state.add(struct.pack("<Q", _nothing_set(state)))


@text_model("getenv", "_wgetenv")
def _get_variable(state: WindowsState, name: int, *, is_wide: bool) -> int:
    value = variable(state, name, is_wide)
    return 0 if value is None else state.add(encoded(f"{value}\0", is_wide))


@text_model("_dupenv_s", "_wdupenv_s")
def _duplicate_variable(
    state: WindowsState, result: int, size: int, name: int, *, is_wide: bool
) -> int:
    copy = _get_variable(state, name, is_wide=is_wide)
    state.put(result, "<Q", copy)
    if size:
        state.put(size, "<Q", copy and len(state.text(copy, is_wide)) + 1)
    return 0


@text_model("getenv_s", "_wgetenv_s")
def _copy_variable(
    state: WindowsState, needed: int, buffer: int, size: int, name: int, *, is_wide: bool
) -> int:
    value = variable(state, name, is_wide)
    state.put(needed, "<Q", 0 if value is None else len(value) + 1)
    if buffer and len(value or "") < size:
        state.put_text(buffer, value or "", is_wide)
    return 0


@model("time _time64")
def _time(state: WindowsState, result: int) -> int:
    state.guess()
    now = _EPOCH + state.tick()
    if result:
        state.put(result, "<Q", now)
    return now


@model("_localtime64_s _gmtime64_s")
def _store_date(state: WindowsState, result: int) -> int:
    """Loggers ask, for a time stamp."""
    state.guess()
    state.put(result, "<9i", 20, 13, 22, 14, 10, 123, 2, 317, 0)
    return 0


@model("localtime gmtime _localtime64 _gmtime64")
def _date(state: WindowsState) -> int:
    _store_date(state, state.variable("date"))
    return state.variable("date")


@text_model("strftime _Strftime", "wcsftime _Wcsftime")
def _format_date(state: WindowsState, buffer: int, room: int, form: int, *, is_wide: bool) -> int:
    state.guess()
    text = re.sub("%#?.", "00", state.text(form, is_wide))
    if len(text) >= room:
        return 0
    state.put_text(buffer, text, is_wide)
    return len(text)


# The locale is always "C".


@text_model("setlocale", "_wsetlocale")
def _set_locale(state: WindowsState, category: int, name: int, *, is_wide: bool) -> int:
    if name and state.text(name, is_wide) != "C":
        state.guess()
    return state.variable("locale", encoded("C\0", is_wide))


@model("_create_locale")
def _new_locale(state: WindowsState, category: int, name: int) -> int:
    return _set_locale(state, category, name, is_wide=False)


@model("_Getdays", words=_DAYS, is_wide=False)
@model("_W_Getdays", words=_DAYS, is_wide=True)
@model("_Getmonths", words=_MONTHS, is_wide=False)
@model("_W_Getmonths", words=_MONTHS, is_wide=True)
def _calendar(state: WindowsState, *, words: str, is_wide: bool) -> int:
    return state.add(encoded("".join(f":{n[:3]}:{n}" for n in words.split()) + "\0", is_wide))


@model("localeconv")
def _conventions(state: WindowsState) -> int:
    point = state.variable("decimal point", b".\0\0\0")
    narrow, unset, wide = [point, *[point + 2] * 9], b"\x7f" * 8, [point, *[point + 2] * 7]
    return state.variable("conventions", struct.pack("<10Q8s8Q", *narrow, unset, *wide))


@model("__pctype_func __pwctype_func")
def _class_table(state: WindowsState) -> int:
    return state.variable("classes", struct.pack("<257H", 0, *CLASSES)) + 2  # EOF comes first


@model("_isctype iswctype")
def _has_class(state: WindowsState, code: int, classes: int) -> int:
    return CLASSES[code & 0xFF] & classes if code & 0xFFFF < 128 else 0


for _name, _classes in _TESTS.items():
    model(f"is{_name} isw{_name}", classes=_classes)(
        lambda state, code, *, classes: _has_class(state, code, classes)
    )


@model("tolower towlower", classes=_UPPER)
@model("toupper towupper", classes=_LOWER)
def _change_case(state: WindowsState, code: int, *, classes: int) -> int:
    return signed(code) ^ (0x20 if _has_class(state, code, classes) else 0)


@model("btowc wctob")
def _same_character(state: WindowsState, code: int) -> int:
    return signed(code)
