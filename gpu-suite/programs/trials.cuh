// Launches the kernels of cubins that lie beside the program, from as many copies as its argument says.
//
// Each copy is loaded anew, so a tool plans for it anew. The first prints a hash of each kernel's output.
// A wrong output, a fault or a hang gets a line on standard error that starts with "wrong" or "stopped".
#pragma once
#include <signal.h>
#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "scenario.cuh"

using Words = std::vector<uint32_t>;

struct Trial {
  std::string kernel;
  unsigned blocks, threads;
  // A parameter of fewer than 8 bytes takes the lower ones.
  std::vector<uint64_t> arguments;
  // Where the output goes, and what is there before.
  uint64_t output;
  const Words *initial;
  // If it is empty, the first copy fills it.
  Words expected;
  bool is_cooperative = false;
};

template <typename Function>
Words tabulate(size_t count, Function value) {
  Words words(count);
  for (size_t i = 0; i < count; ++i) words[i] = value(i);
  return words;
}

inline uint64_t upload(const Words &words) {
  void *address;
  CHECK(cudaMalloc(&address, 4 * words.size()));
  CHECK(cudaMemcpy(address, words.data(), 4 * words.size(), cudaMemcpyHostToDevice));
  return (uint64_t)address;
}

inline std::string stopped_in;

inline void attempt(CUmodule module, Trial &trial, int copy) {
  stopped_in = "stopped in " + trial.kernel + " of copy " + std::to_string(copy) + ": ";
  alarm(20);
  Words seen(trial.initial->size());
  CHECK(cudaMemcpy((void *)trial.output, trial.initial->data(), 4 * seen.size(), cudaMemcpyHostToDevice));
  CUfunction kernel;
  CHECK(DRIVER(cuModuleGetFunction)(&kernel, module, trial.kernel.c_str()));
  std::vector<void *> arguments;
  for (uint64_t &argument : trial.arguments) arguments.push_back(&argument);
  int error = trial.is_cooperative
      ? DRIVER(cuLaunchCooperativeKernel)(kernel, trial.blocks, 1, 1, trial.threads, 1, 1, 0, 0, arguments.data())
      : DRIVER(cuLaunchKernel)(kernel, trial.blocks, 1, 1, trial.threads, 1, 1, 0, 0, arguments.data(), nullptr);
  if (error || (error = cudaMemcpy(seen.data(), (void *)trial.output, 4 * seen.size(), cudaMemcpyDeviceToHost))) {
    fprintf(stderr, "%serror %d\n", stopped_in.c_str(), error);
    exit(1);
  }
  alarm(0);

  if (copy == 0) {
    unsigned hash = 0;
    for (uint32_t word : seen) hash = hash * 31 + word;
    printf("%s %08x%s\n", trial.kernel.c_str(), hash, seen == *trial.initial ? " untouched" : "");
    if (trial.expected.empty()) trial.expected = seen;
  }
  if (seen == trial.expected) return;
  std::vector<size_t> wrong;
  for (size_t i = 0; i < seen.size(); ++i) if (seen[i] != trial.expected[i]) wrong.push_back(i);
  fprintf(stderr, "wrong in %s of copy %d: %zu of %zu words, from [%zu] = %08x for %08x\n", trial.kernel.c_str(), copy,
          wrong.size(), seen.size(), wrong[0], seen[wrong[0]], trial.expected[wrong[0]]);
}

inline int run_trials(std::map<std::string, std::vector<Trial>> cubins, int argc, char **argv) {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  signal(SIGALRM, [](int) { dprintf(2, "%sit hangs\n", stopped_in.c_str()), _exit(1); });
  for (auto &[name, trials] : cubins) {
    std::ifstream file(std::filesystem::path(argv[0]).replace_filename(name + ".cubin"), std::ios::binary);
    std::string image(std::istreambuf_iterator<char>(file), {});
    for (int copy = 0; copy < (argc > 1 ? atoi(argv[1]) : 1); ++copy) {
      CUmodule module;
      CHECK(DRIVER(cuModuleLoadData)(&module, image.data()));
      for (Trial &trial : trials) attempt(module, trial, copy);
      CHECK(DRIVER(cuModuleUnload)(module));
    }
  }
  return 0;
}
