// Every kind of half operation that the shim has to emulate.

#pragma OPENCL EXTENSION cl_khr_fp16 : enable

__constant sampler_t kZeroOutside = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;

__kernel void to_image(__global const half* x, __write_only image2d_t image) {
  for (int i = 0; i < 4; ++i) write_imageh(image, (int2)(i, 0), vload4(i, x));
}

// x has 16 elements, and y has 8 rows of them.
__kernel void operations(__global const half* x, __read_only image2d_t image, __global half* y) {
  const half16 all = vload16(0, x);
  vstore16((all * all + all) / (half16)((half)3.0f) - all, 0, y);
  for (int i = 0; i < 2; ++i) {
    const half8 eight = vload8(i, x);
    vstore8(eight > (half8)((half)0.0f) ? fma(eight, eight, -eight) : eight, i, y + 16);
  }
  for (int i = 0; i < 4; ++i) {
    const half4 texel = read_imageh(image, kZeroOutside, (int2)(i, 0));
    vstore4((half4)(texel.s3, texel.s2, texel.s1, texel.s0), i, y + 32);
    vstore_half4(vload_half4(i, x) * 0.5f, i, y + 48);
  }
  for (int i = 0; i < 8; ++i) vstore2(convert_half2(fabs(convert_float2(vload2(i, x)))), i, y + 64);
  for (int i = 0; i < 16; ++i) {
    y[80 + i] = x[i] < (half)0.0f ? fma(x[i], x[i], x[i]) : x[i] + (half)2048.0f - (half)2048.0f;
    y[96 + i] = as_half((ushort)(as_ushort(x[i]) ^ 0x8000));
  }
  *(__global half16*)(y + 112) = convert_half16(convert_int16(*(const __global half16*)x));
}
