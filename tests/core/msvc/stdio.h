/* Stands in for MSVC's header, which Linux lacks: only what examples/evaluate.c uses. */
typedef struct FILE FILE;
FILE* __acrt_iob_func(unsigned index);
#define stderr __acrt_iob_func(2)
int printf(const char* format, ...);
int fprintf(FILE* file, const char* format, ...);
