// What calls_far.cu defines. Each function marks as often as its comment says.
#pragma once

struct Shape {
  __device__ virtual int corners() const = 0;
};
struct Triangle : Shape {
  __device__ int corners() const override;  // 3
};
struct Square : Shape {
  __device__ int corners() const override;  // 4
};

using Step = int (*)(int);
__device__ int twice(int);      // 1
__device__ int square(int);     // 2
__device__ int plus_one(int);   // 5
__device__ double halve(double);  // 6
extern __device__ Step steps[2];
