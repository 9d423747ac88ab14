// Hand-written kernels, which test the runtime apart from the compiler.

#define KERNEL(x, y) __kernel __attribute__((reqd_work_group_size(x, y, 1))) void

__constant sampler_t kZeroOutside = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;

KERNEL(8, 1) add(__global const float* a, __global const float* b, __global float* sum, long n) {
  const int i = get_global_id(0);
  if (i < n) sum[i] = a[i] + b[i];
}

// Reverses each run of 8.
KERNEL(8, 1) mirror(__global const float* x, __global float* y) {
  __local float tile[1024];
  const int lane = get_local_id(0);
  tile[lane * 128] = x[get_global_id(0)];
#ifndef NO_BARRIER
  barrier(CLK_LOCAL_MEM_FENCE);
#endif
  y[get_global_id(0)] = tile[(7 - lane) * 128];
}

KERNEL(1, 1) count_positive(__global const float* x, __global long* count, long n) {
  *count = 0;
  for (int i = 0; i < n; ++i) *count += x[i] > 0;
}

KERNEL(1, 1) keep_positive(__global const float* x, __global float* kept, long n) {
  for (int i = 0; i < n; ++i) {
    if (x[i] > 0) *kept++ = x[i];
  }
}

KERNEL(1, 1) put_square(__global float* y, long i) { y[i] = i * i; }

KERNEL(1, 2) to_image(__global const float* x, __write_only image2d_t image, long width) {
  const int2 at = (int2)(get_global_id(0), get_global_id(1));
  write_imagef(image, at, vload4(at.y * width + at.x, x));
}

// Each texel's right-hand neighbour, times a scale for its row.
KERNEL(1, 2) shift(__read_only image2d_t image, __read_only image2d_t scales, __global float* y, long width) {
  const int2 at = (int2)(get_global_id(0), get_global_id(1));
  const float4 next = read_imagef(image, kZeroOutside, at + (int2)(1, 0));
  vstore4(next * read_imagef(scales, kZeroOutside, (int2)(0, at.y)), at.y * width + at.x, y);
}
