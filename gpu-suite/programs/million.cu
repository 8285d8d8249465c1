// A million launches from eight threads. After each fifth of them it prints "resident KIB".
#include <unistd.h>

#include <fstream>
#include <thread>

#include "scenario.cuh"

int main() {
  int *total = zeros();
  cudaStream_t streams[8];
  for (cudaStream_t &stream : streams) stream = new_stream();
  for (int fifth = 0; fifth < 5; ++fifth) {
    std::vector<std::thread> threads;
    for (int times = 1; times <= 8; ++times)
      threads.emplace_back([=] {
        for (int i = 0; i < 25000; ++i) launch_work(total, 1, times, streams[times - 1]);
      });
    for (std::thread &thread : threads) thread.join();
    show(total);
    long size, resident;
    std::ifstream("/proc/self/statm") >> size >> resident;
    printf("resident %ld\n", resident * getpagesize() / 1024);
  }
}
