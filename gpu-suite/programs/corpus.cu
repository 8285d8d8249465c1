// Launches those kernels of the corpus whose output is defined: the others race, read memory that nothing has
// written, or need textures and tensor maps. Blocks have one warp where a second would race with the first.
#include <cstring>

#include "hard.cuh"
#include "trials.cuh"

constexpr size_t SMALL = 1 << 14, LARGE = 1 << 18;

uint32_t bits(float value) {
  uint32_t word;
  memcpy(&word, &value, sizeof word);
  return word;
}

int main(int argc, char **argv) {
  const Words noise = tabulate(LARGE, mix), some_noise(noise.begin(), noise.begin() + SMALL), blank(SMALL);
  const Words digits = tabulate(SMALL, [](uint32_t i) { return mix(i) % 11; });
  const Words depths = tabulate(SMALL, [](uint32_t i) { return mix(i) % 7; });
  const Words reals = tabulate(4 * SMALL, [](uint32_t i) { return bits(mix(i) % 1000 / 999.f); });
  const Words order = tabulate(64, [](uint32_t i) { return (5 * i + 3) % 64; });
  uint64_t any = upload(noise), small = upload(digits), real = upload(reals), permutation = upload(order);
  uint64_t out = upload(noise);

  std::map<std::string, std::vector<Trial>> cubins;
  std::string cubin;
  auto add = [&](std::string kernel, unsigned threads, const Words &initial, std::vector<uint64_t> arguments) {
    cubins[cubin].push_back({kernel, 1, threads, arguments, out, &initial});
  };

  cubin = "arithmetic";
  for (std::string type : {"a", "t", "i", "j", "l", "m"}) add("_Z8integersI" + type + "EvPKT_PS0_S0_", 32, noise, {any, out, 77});
  add("_Z5realsIfEvPKT_PS0_S0_", 32, noise, {any, out, bits(1.5)});
  add("_Z5realsIdEvPKT_PS0_S0_", 32, noise, {any, out, 0x3ff8ull << 48});
  for (std::string type : {"s", "j", "x", "6__half", "f", "d"}) add("_Z11conversionsI" + type + "EvPKvPv", 32, noise, {any, out});
  for (std::string type : {"7__half2", "14__nv_bfloat162"}) add("_Z6packedI" + type + "EvPKT_PS1_", 32, noise, {any, out});
  for (std::string kernel : {"wide_integers", "bit_tricks", "narrow_conversions"}) add(kernel, 32, noise, {any, out});
  add("roundings", 32, noise, {real, out});
  add("uniform_arithmetic", 32, blank, {out, 3, 0, 0, 5});
  add("many_conditions", 32, blank, {small, out, 3});

  for (const char *name : {"control", "control_linked", "control_debug"}) {
    cubin = name;
    add("saxpy", 100, reals, {75, bits(2.5), real, out});
    add("collatz", 75, blank, {small, out});
    add("jump_table", 75, reals, {small, 4, out});
    add("uniform_jump_table", 75, reals, {5, out});
    add("callee", 75, digits, {out});
    add("recursion", 75, depths, {out});
    add("function_pointer", 75, depths, {out});
    add("local_array", 1, blank, {permutation, out});
  }

  cubin = "matrix", add("double_matrices", 32, reals, {out});
  cubin = "pressure", add("spills", 128, reals, {out, 2}), add("bounded", 128, reals, {out, 2});
  cubin = "warp", add("converged", 64, some_noise, {out});
  return run_trials(cubins, argc, argv);
}
