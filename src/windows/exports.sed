# From dlcore.h, the module-definition file that an import library is made from. Run with -n.
1i LIBRARY dlcore.dll\nEXPORTS
s/^DLCORE_API [^(]*\(dlcore_[a-z0-9_]*\)(.*/  \1/p
