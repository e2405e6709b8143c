/* shared_model MODEL: threads share one model, each with sessions of its own and their workers. */
#include <dlcore.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kThreads = 3, kRuns = 2 };

static dlcore_model* model;
static dlcore_tensor* input;

static void check(dlcore_status status) {
  if (status == DLCORE_OK) return;
  fprintf(stderr, "%s\n", dlcore_last_error());
  exit(1);
}

static void* work(void* result) {
  dlcore_tensor** output = (dlcore_tensor**)result;
  dlcore_session* session = NULL;
  check(dlcore_session_create(model, 2, &session));
  for (int run = 0; run < kRuns; ++run) {
    dlcore_tensor_release(*output);
    if (dlcore_session_run(session, NULL, 0, output, 1) == DLCORE_OK) abort(); /* sets a message */
    check(dlcore_session_run(session, (const dlcore_tensor**)&input, 1, output, 1));
  }
  dlcore_session_release(session);
  return NULL;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  check(dlcore_model_load(argv[1], NULL, 0, &model));
  const dlcore_port* port = dlcore_model_input(model, 0);
  check(dlcore_tensor_create(DLCORE_FLOAT32, dlcore_port_dims(port), dlcore_port_rank(port), NULL,
                             &input));
  pthread_t threads[kThreads];
  dlcore_tensor* outputs[kThreads] = {NULL};
  for (int i = 0; i < kThreads; ++i) pthread_create(&threads[i], NULL, work, &outputs[i]);
  for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
  const size_t bytes = dlcore_tensor_element_count(outputs[0]) * sizeof(float);
  for (int i = 1; i < kThreads; ++i) {
    if (memcmp(dlcore_tensor_data(outputs[0]), dlcore_tensor_data(outputs[i]), bytes) != 0)
      return 1;
  }
  printf("%d threads agree\n", kThreads);
  return 0;
}
