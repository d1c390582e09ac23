// As much of CUDA C++ as the kernels use, for g++. Threads run one after another.
#include <algorithm>
#include <cmath>
#include <cstring>
using std::max;
using std::min;

#define __global__
#define __device__
struct Index { unsigned x; };
extern "C" { Index blockIdx, gridDim; }
constexpr Index threadIdx{0}, blockDim{1};

int __float_as_int(float value) { int bits; memcpy(&bits, &value, 4); return bits; }
template <class T> T swapped(T* at, T value) { T old = *at; *at = value; return old; }
template <class T> T atomicAdd(T* at, T value) { return swapped(at, *at + value); }
template <class T> T atomicOr(T* at, T value) { return swapped(at, *at | value); }
template <class T> T atomicMax(T* at, T value) { return swapped(at, max(*at, value)); }
template <class T> T atomicMin(T* at, T value) { return swapped(at, min(*at, value)); }
template <class T> T atomicCAS(T* at, T expected, T value) { return swapped(at, *at == expected ? value : *at); }
