/* Stands in for MSVC's header, which Linux lacks: only what examples/evaluate.c uses. */
#include <stddef.h>
void* calloc(size_t count, size_t size);
void free(void* memory);
void exit(int status);
