// Launches the kernels of hard_places.cu, and checks their outputs against the host's.
#include <list>

#include "hard.cuh"
#include "trials.cuh"

uint32_t copies_in_flight(uint32_t id) {
  uint32_t hash = steps(id, ROUNDS);
  for (int k = 0; k < 4; ++k) hash = hash * 31 + mix(scattered(id, k, INPUT_WORDS));
  return hash;
}

uint32_t products_in_flight(uint32_t id) {
  uint32_t hash = id, thread = id % 128;
  for (int round = 0; round < ROUNDS; ++round) hash = mix(hash) + mix(id);
  for (int i = 0; i < 16; ++i) hash = hash * 31 + thread + i + ROUNDS * 16 * (2 * (thread / 4) + 1);
  return hash;
}

uint32_t collectives_apart(uint32_t id) {
  uint32_t odd = steps(mix(id | 1), ROUNDS + 1), even = steps(~mix(id & ~1u), ROUNDS), votes = 0;
  for (uint32_t lane = 0; lane < 32; ++lane) votes |= uint32_t((id / 32 * 32 + lane) % 3 == 0) << lane;
  return id & 1 ? steps((odd + even) ^ votes, ROUNDS) : steps(even - odd + votes, ROUNDS + 2);
}

int main(int argc, char **argv) {
  int sms;
  CHECK(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
  const Words input = tabulate(INPUT_WORDS, mix);
  const uint32_t *in = input.data(), resident = 2 * sms * 1024;
  uint64_t from = upload(input), to = upload(Words(resident));

  std::vector<Trial> trials;
  std::list<Words> blanks;
  auto add = [&](const char *kernel, unsigned blocks, unsigned threads, std::function<uint32_t(uint32_t)> output) {
    const Words &blank = blanks.emplace_back(blocks * threads);
    trials.push_back({kernel, blocks, threads, {from, to, ROUNDS}, to, &blank, tabulate(blank.size(), output)});
  };
  auto from_input = [](uint32_t words) { return [=](uint32_t id) { return eight_loads(id, words, mix); }; };
  add("global_loads", 32, 256, from_input(INPUT_WORDS));
  add("generic_loads", 32, 256, from_input(INPUT_WORDS));
  add("local_loads", 8, 1024, [](uint32_t id) { return eight_loads(id, LOCAL_WORDS, [=](uint32_t i) { return id * (i + 3); }); });
  add("shared_loads", 4, SHARED_WORDS, from_input(SHARED_WORDS));
  add("copies_in_flight", 32, 128, copies_in_flight);
  add("products_in_flight", 8, 128, products_in_flight);
  add("collectives_apart", 3, 96, collectives_apart);
  add("all_registers", 4, 128, [&](uint32_t id) { return churn<256>(in, id, ROUNDS); });
  add("full_block", 4, 1024, [&](uint32_t id) { return churn<64>(in, id, ROUNDS); });
  add("traded_registers", 4, 384, [&](uint32_t id) { return (id % 384 < 128 ? churn<16> : churn<230>)(in, id, ROUNDS); });
  add("callees", 3, 75, [](uint32_t id) { return nested(mix(id), mix(id + 1)) * id + gcd(id, 12); });
  add("full_stack", 3, 75, mix);
  add("recursion", 3, 75, [](uint32_t id) { return tree(id % 6, mix(id)); });
  add("largest_grid", 2 * sms, 1024, [&](uint32_t id) { return churn<28>(in, resident - 1 - id, ROUNDS); });
  trials.back().is_cooperative = true;
  return run_trials({{"hard_places", trials}}, argc, argv);
}
