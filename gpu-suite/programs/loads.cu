// Loads and unloads code in every way. LOADS names a folder for the originals.
//
// For each load, standard error gets "load CALL URI ORIGINAL KERNEL END": where the bytes were, a file with the
// same bytes, the kernel that was launched from them or "-", and what ends the load.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

#include "scenario.cuh"

enum Way { MODULE_DATA, LIBRARY_DATA, MODULE_PTX, LIBRARY_PTX, FATBIN, MODULE_FILE, LIBRARY_FILE, MAPPED, WAYS };
const char *const CALLS[WAYS] = {"cuModuleLoadData",      "cuLibraryLoadData",     "cuModuleLoadDataEx",
                                 "cuLibraryLoadData",     "cuModuleLoadFatBinary", "cuModuleLoad",
                                 "cuLibraryLoadFromFile", "cuModuleLoadData"};
const std::string FIRST_NAME = "add_00000";
constexpr size_t MAPPED_AT = 4096 + 64;

std::string beside_us(const char *name) {
  std::ostringstream bytes;
  bytes << std::ifstream(std::filesystem::read_symlink("/proc/self/exe").replace_filename(name)).rdbuf();
  return bytes.str();
}

const std::string CUBIN = beside_us("loaded.cubin"), PACKED = beside_us("loaded.fatbin");
const std::string PTX = R"(.version 8.0
.target sm_80
.address_size 64
.visible .entry add_00000(.param .u64 total, .param .u32 amount) {
  .reg .b64 %at; .reg .b32 %amount;
  ld.param.u64 %at, [total]; ld.param.u32 %amount, [amount]; red.add.u32 [%at], %amount; ret;
})";

struct Loaded {
  Way way;
  std::string kernel = FIRST_NAME, uri, original;
  CUmodule module = nullptr;
  CUlibrary library = nullptr;
  bool is_launched = false;

  // Each `number` gives other bytes. Those of one thread are all at one address, and gone after the call.
  Loaded(Way way, int number) : way(way), original(getenv("LOADS") + ("/" + std::to_string(number))) {
    std::string bytes = way == FATBIN ? PACKED : way == MODULE_PTX || way == LIBRARY_PTX ? PTX : CUBIN;
    if (way != FATBIN) {
      kernel = "add_" + std::to_string(10000 + number);
      for (size_t at; (at = bytes.find(FIRST_NAME)) != bytes.npos;) bytes.replace(at, kernel.size(), kernel);
    }
    std::ofstream(original) << bytes;
    thread_local std::vector<char> buffer(1 << 20);
    char *data = (char *)memcpy(buffer.data(), bytes.c_str(), bytes.size() + 1), address[40];
    snprintf(address, sizeof address, "%d#offset=%p", getpid(), data);
    uri = way < MODULE_FILE ? "memory://" + std::string(address) : "file://" + original + "#offset=0";
    switch (way) {
      case MODULE_DATA: CHECK(DRIVER(cuModuleLoadData)(&module, data)); break;
      case MODULE_PTX: CHECK(DRIVER(cuModuleLoadDataEx)(&module, data, 0, nullptr, nullptr)); break;
      case FATBIN: CHECK(DRIVER(cuModuleLoadFatBinary)(&module, data)); break;
      case MODULE_FILE: CHECK(DRIVER(cuModuleLoad)(&module, original.c_str())); break;
      case LIBRARY_FILE: CHECK(DRIVER(cuLibraryLoadFromFile)(&library, original.c_str(), 0, 0, 0, 0, 0, 0)); break;
      case MAPPED: load_mapped(bytes); break;
      default: CHECK(DRIVER(cuLibraryLoadData)(&library, data, 0, 0, 0, 0, 0, 0));
    }
    uri += "&size=" + std::to_string(bytes.size());
    memset(data, 0, bytes.size());
  }

  void load_mapped(const std::string &bytes) {
    std::string path = original + ".bundle", bundle = std::string(MAPPED_AT, 'x') + bytes + "more";
    std::ofstream(path) << bundle;
    int file = open(path.c_str(), O_RDONLY);
    char *start = (char *)mmap(nullptr, bundle.size(), PROT_READ, MAP_PRIVATE, file, 0);
    CHECK(DRIVER(cuModuleLoadData)(&module, start + MAPPED_AT));
    munmap(start, bundle.size()), close(file);
    uri = "file://" + path + "#offset=" + std::to_string(MAPPED_AT);
  }

  // A library has three ways to a kernel.
  CUfunction function(const std::string &name, int route = 1) {
    CUfunction function;
    CUmodule holder = module;
    if (library && route % 3 == 2) CHECK(DRIVER(cuLibraryGetModule)(&holder, library));
    if (holder) CHECK(DRIVER(cuModuleGetFunction)(&function, holder, name.c_str()));
    else CHECK(DRIVER(cuLibraryGetKernel)((CUkernel *)&function, library, name.c_str()));
    if (!holder && route % 3 == 1) CHECK(DRIVER(cuKernelGetFunction)(&function, (CUkernel)function));
    return function;
  }

  void launch(int *total, int amount) {
    void *arguments[] = {&total, &amount};
    CHECK(DRIVER(cuLaunchKernel)(function(kernel, amount), 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr));
    CHECK(cudaStreamSynchronize(0));
    is_launched = true;
  }

  void ends_by(const char *end) {
    fprintf(stderr, "load %s %s %s %s %s\n", CALLS[way], uri.c_str(), original.c_str(),
            is_launched ? kernel.c_str() : "-", end);
  }

  void unload() {
    CHECK(module ? DRIVER(cuModuleUnload)(module) : DRIVER(cuLibraryUnload)(library));
    ends_by("call");
  }
};

void threads() {
  int *total = zeros();
  std::vector<std::thread> all;
  for (int thread = 0; thread < 8; ++thread) {
    all.emplace_back([=] {
      CHECK(cudaSetDevice(0));
      for (int round = 0; round < 24; ++round) {
        Loaded code(Way((thread + round) % WAYS), 100 * thread + round);
        if (round % 4) code.launch(total, thread + round);
        code.unload();
      }
    });
  }
  for (auto &thread : all) thread.join();
  show(total);
}

// Prints what the driver says of each kernel, as "kernel NAME REGISTERS SHARED PARAMETER...".
void describe(Loaded &code, const std::string &name) {
  CUfunction function = code.function(name);
  int registers, shared;
  CHECK(DRIVER(cuFuncGetAttribute)(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, function));
  CHECK(DRIVER(cuFuncGetAttribute)(&shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function));
  printf("kernel %s %d %d", name.c_str(), registers, shared);
  size_t offset, size;
  for (int i = 0; !DRIVER(cuFuncGetParamInfo)(function, i, &offset, &size); ++i) printf(" %zu+%zu", offset, size);
  puts("");
}

void each_way() {
  int *total = zeros();
  CUmodule none;
  printf("rejected %d\n", DRIVER(cuModuleLoadData)(&none, "this is no code of any kind") != CUDA_SUCCESS);
  std::vector<Loaded> all;
  for (int way = 0; way < WAYS; ++way) {
    Loaded &code = all.emplace_back(Way(way), way);
    code.launch(total, way);
    describe(code, code.kernel);
    if (way != MODULE_PTX && way != LIBRARY_PTX) describe(code, "shaped");
  }
  for (Loaded &code : all) code.unload();
  show(total);
}

// A reset ends modules and leaves libraries.
void endings() {
  int *total = zeros();
  Loaded module(MODULE_DATA, 0), library(LIBRARY_DATA, 1);
  module.launch(total, 1), library.launch(total, 3), show(total);
  CHECK(cudaDeviceReset());
  total = zeros();
  Loaded heir(MODULE_DATA, 2);
  heir.launch(total, 1), library.launch(total, 3), show(total);
  module.ends_by("context"), library.ends_by("exit"), heir.ends_by("exit");
}

void killed() {
  int *total = zeros();
  Loaded code(MODULE_DATA, 0);
  code.launch(total, 1), show(total), code.ends_by("-"), raise(SIGKILL);
}

extern "C" __device__ __noinline__ int callee(int value) { return value * value; }
constexpr int CALLEE_LINE = __LINE__ - 1;
__device__ int (*pointer)(int) = callee;

extern "C" __global__ void caller(int *total) { *total = pointer(3) + callee(*total); }

// The runtime loads this program's own fatbin. Standard error gets "callee ADDRESS LINE".
void own_code() {
  int *total = zeros();
  void *address;
  caller<<<1, 1>>>(total), show(total);
  CHECK(cudaMemcpyFromSymbol(&address, pointer, sizeof address));
  fprintf(stderr, "callee %p %d\n", address, CALLEE_LINE);
}

int main(int argc, char **argv) {
  return run({SCENARIO(threads), SCENARIO(each_way), SCENARIO(endings), SCENARIO(killed), SCENARIO(own_code)}, argc, argv);
}
