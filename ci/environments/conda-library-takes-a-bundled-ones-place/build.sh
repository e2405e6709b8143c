. "$SRC/../common.sh"
conda_environment
project vault
library gcc vault/src/vault/libsqlite3.so.0 <<<'int sqlite3_key(void) { return 0; }'
echo 'import sqlite3' >vault/src/vault/__init__.py
extension vault native.c "extra_link_args=['src/vault/libsqlite3.so.0', '-Wl,-rpath,\$ORIGIN']"
native_module >vault/native.c <<<'int sqlite3_key(void); static void start(void) { sqlite3_key(); }'
build vault
