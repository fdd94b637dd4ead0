/* TF_InitPlugin for a packed plugin: find or start Python, then call load() in the boot.py beside this library.
 *
 * libpython is not linked, because a running Python may have it built in, and a second copy would be a second Python.
 * TF_InitPlugin has no status, so reasons go to stderr, and TensorFlow refuses the info that is left empty. */
#include <Python.h>

#include <dlfcn.h>
#include <libgen.h>
#include <pthread.h>

#define PY(function) ((__typeof__(&function))dlsym(python, #function))
#define WANTED Py_STRINGIFY(PY_MAJOR_VERSION) "." Py_STRINGIFY(PY_MINOR_VERSION)
#define FAIL(format, ...) (fprintf(stderr, "tffs: cannot load %s: " format "\n", self, __VA_ARGS__), 0)

static void *python = RTLD_DEFAULT;
static char self[PATH_MAX];
static pid_t starter; /* The process in which this library started Python, or 0. */
static int ready;

static int path_of(void *symbol, char *path) {
  Dl_info found;
  return dladdr(symbol, &found) && realpath(found.dli_fname, path);
}

/* Nobody finalizes this Python, and tffs publishes open files from its exit handlers. */
static void run_exit_handlers(void) {
  if (getpid() != starter || !PY(Py_IsInitialized)()) return;
  PyGILState_STATE gil = PY(PyGILState_Ensure)();
  PY(PyRun_SimpleStringFlags)("import atexit; atexit._run_exitfuncs()", NULL);
  PY(PyGILState_Release)(gil);
}

static int find_python(void) {
  if (!PY(Py_IsInitialized)) {
    const char *chosen = getenv("TFFS_LIBPYTHON");
    int mode = RTLD_NOW | RTLD_GLOBAL; /* Extension modules expect its symbols. */
    if (chosen && *chosen) python = dlopen(chosen, mode);
    else if (!(python = dlopen(LIBPYTHON_NAME, mode))) python = dlopen(LIBPYTHON_PATH, mode);
    if (!python || !PY(Py_IsInitialized))
      return FAIL("%s; install " LIBPYTHON_NAME ", or set TFFS_LIBPYTHON to its path", dlerror());
  }
  const char *version = PY(Py_GetVersion)();
  if (strncmp(version, WANTED ".", strlen(WANTED ".")) == 0) return 1;
  return FAIL("it was packed for Python " WANTED ", and this is Python %.*s; pack it again with that Python",
              (int)strcspn(version, " "), version);
}

/* Isolated, so that the host keeps its signals and locale. Unlike Py_Initialize, a failure here does not abort. */
static int start_python(void) {
  char libpython[PATH_MAX];
  const char *home = getenv("PYTHONHOME");
  PyPreConfig early;
  PyConfig config;
  PY(PyPreConfig_InitIsolatedConfig)(&early);
  early.utf8_mode = 1;
  PY(PyConfig_InitIsolatedConfig)(&config);
  config.site_import = config.buffered_stdio = 0;
  PyStatus status = PY(Py_PreInitialize)(&early);
  /* The standard library is looked for upwards from the program. Left alone, PATH would pick another Python's. */
  if (!status.err_msg && path_of(PY(Py_IsInitialized), libpython))
    status = PY(PyConfig_SetBytesString)(&config, &config.program_name, libpython);
  if (!status.err_msg && home && *home) status = PY(PyConfig_SetBytesString)(&config, &config.home, home);
  if (!status.err_msg) status = PY(Py_InitializeFromConfig)(&config);
  PY(PyConfig_Clear)(&config);
  if (status.err_msg)
    return FAIL("Python does not start (%s); unset PYTHONHOME, or set it to the prefix of a Python " WANTED,
                status.err_msg);
  PY(PyEval_SaveThread)();
  starter = getpid();
  atexit(run_exit_handlers);
  return 1;
}

static void prepare(void) {
  ready = path_of(prepare, self) && find_python() && (PY(Py_IsInitialized)() || start_python());
}

void TF_InitPlugin(void *info) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, prepare);
  if (!ready) return;

  char copy[PATH_MAX], boot[PATH_MAX + sizeof "/boot.py"];
  sprintf(boot, "%s/boot.py", dirname(strcpy(copy, self)));
  PyGILState_STATE gil = PY(PyGILState_Ensure)();
  PyObject *runpy = PY(PyImport_ImportModule)("runpy"), *names = NULL, *load = NULL, *result = NULL;
  if (runpy) names = PY(PyObject_CallMethod)(runpy, "run_path", "N", PY(PyUnicode_DecodeFSDefault)(boot));
  if (names) load = PY(PyMapping_GetItemString)(names, "load");
  if (load) result = PY(PyObject_CallFunction)(load, "Ki", (unsigned long long)(uintptr_t)info, starter != 0);
  if (!result) {
    PY(PyErr_Print)();
    (void)FAIL("%s; copy the whole folder, not only the library", "Python failed as shown above");
  }
  PyObject *owned[] = {runpy, names, load, result};
  for (int i = 0; i < 4; i++) PY(Py_DecRef)(owned[i]);
  PY(PyGILState_Release)(gil);
}
