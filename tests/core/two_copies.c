/* two_copies local|global MODEL INPUT LIBRARY LIBRARY: loads both, and runs the model in each. */
#include <dlcore.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define CALL(name) ((__typeof__(&(name)))dlsym(library, #name))

static int run(void* library, const char* model_path, const char* input_path) {
  dlcore_model* model = NULL;
  dlcore_session* session = NULL;
  dlcore_tensor* input = NULL;
  dlcore_tensor* output = NULL;
  if (CALL(dlcore_model_load)(model_path, NULL, 0, &model) ||
      CALL(dlcore_session_create)(model, 2, &session) ||
      CALL(dlcore_tensor_load)(input_path, &input) ||
      CALL(dlcore_session_run)(session, (const dlcore_tensor**)&input, 1, &output, 1)) {
    fprintf(stderr, "%s\n", CALL(dlcore_last_error)());
    return 1;
  }
  printf("%g\n", *(const float*)CALL(dlcore_tensor_data)(output));
  CALL(dlcore_tensor_release)(output);
  CALL(dlcore_tensor_release)(input);
  CALL(dlcore_session_release)(session);
  CALL(dlcore_model_release)(model);
  return 0;
}

int main(int argc, char** argv) {
  if (argc != 6) return 2;
  const int mode = RTLD_NOW | (strcmp(argv[1], "global") == 0 ? RTLD_GLOBAL : RTLD_LOCAL);
  void* first = dlopen(argv[4], mode);
  void* second = dlopen(argv[5], mode);
  if (first == NULL || second == NULL || first == second) return 3;
  /* The second copy must also outlive the first. */
  return run(first, argv[2], argv[3]) || dlclose(first) || run(second, argv[2], argv[3]) ||
         dlclose(second);
}
