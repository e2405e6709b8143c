. "$SRC/../common.sh"
pip_environment
echo 'GLIBC_2.38 { __isoc23_strtol; };' >versions
library gcc newer/libc.so.6 -nostdlib -Wl,--version-script=versions <<<'void __isoc23_strtol() {}'
project ledger
extension ledger native.c
native_module >ledger/native.c <<<'static void start(void) { strtol(Py_GetVersion(), NULL, 10); }'
CFLAGS=-Dstrtol=__isoc23_strtol LDFLAGS="-Wl,--no-as-needed $PWD/newer/libc.so.6" build ledger
rm -r newer
