/* A program with no Python of its own: host LIBRARY DIRECTORY [interrupt]
 *
 * It loads a packed plugin, and then several threads write, measure, read back and delete files below DIRECTORY. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api.h"
#include "tensorflow/c/eager/c_api.h"
#include "tensorflow/c/env.h"

enum { THREADS = 4, FILES = 25, SIZE = 70000 };

static const char *directory;
static TFE_Context *context;

static void require(int condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "host: %s\n", what);
  exit(3);
}

static void check(TF_Status *status) { require(TF_GetCode(status) == TF_OK, TF_Message(status)); }

/* The C API has no call that reads a file, so run the op that does. */
static void require_content(const char *path, const char *expected, size_t size, TF_Status *status) {
  TF_Tensor *name = TF_AllocateTensor(TF_STRING, NULL, 0, sizeof(TF_TString));
  TF_StringInit(TF_TensorData(name));
  TF_StringCopy(TF_TensorData(name), path, strlen(path));
  TFE_Op *op = TFE_NewOp(context, "ReadFile", status);
  TFE_OpAddInput(op, TFE_NewTensorHandle(name, status), status);
  TFE_TensorHandle *output;
  TFE_Execute(op, &output, &(int){1}, status);
  check(status);
  TF_TString *content = TF_TensorData(TFE_TensorHandleResolve(output, status));
  require(TF_StringGetSize(content) == size, "wrong length");
  require(memcmp(TF_StringGetDataPointer(content), expected, size) == 0, "wrong bytes");
}

static void *work(void *number) {
  TF_Status *status = TF_NewStatus();
  char path[4096], data[SIZE];
  for (int file = 0; file < FILES; file++) {
    snprintf(path, sizeof path, "%s/\xc3\xa9-%ld-%d", directory, (long)number, file);
    for (int i = 0; i < SIZE; i++) data[i] = (char)(i * (file + 1) + (long)number);
    TF_WritableFileHandle *handle;
    TF_NewWritableFile(path, &handle, status), check(status);
    TF_AppendWritableFile(handle, data, SIZE, status), check(status);
    TF_CloseWritableFile(handle, status), check(status);
    TF_FileStatistics facts;
    TF_FileStat(path, &facts, status), check(status);
    require(facts.length == SIZE, "wrong size");
    require_content(path, data, SIZE, status);
    if (file == 0) continue;
    TF_DeleteFile(path, status), check(status);
    TF_FileStat(path, &facts, status);
    require(TF_GetCode(status) == TF_NOT_FOUND, "a deleted file is not NOT_FOUND");
  }
  return NULL;
}

int main(int count, char **arguments) {
  TF_Status *status = TF_NewStatus();
  signal(SIGINT, SIG_DFL);
  TF_RegisterFilesystemPlugin(arguments[1], status), check(status);
  directory = arguments[2];
  context = TFE_NewContext(TFE_NewContextOptions(), status), check(status);

  pthread_t threads[THREADS];
  for (long i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, work, (void *)i);
  for (long i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  printf("%d files\n", THREADS * FILES);
  if (count > 3) raise(SIGINT);

  char path[4096];
  TF_WritableFileHandle *handle;
  snprintf(path, sizeof path, "%s/left-open", directory);
  TF_NewWritableFile(path, &handle, status), check(status);
  TF_AppendWritableFile(handle, "last words", 10, status), check(status);
  return 0;
}
