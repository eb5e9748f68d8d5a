// WGSL's types and built-in functions in GLSL, under the prefixed names that the translator writes.
#if USES_F16
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_EXT_shader_16bit_storage : require
#endif
#if USES_INT8
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require
#extension GL_EXT_shader_8bit_storage : require
#endif
#ifdef GL_EXT_integer_dot_product
#extension GL_EXT_integer_dot_product : enable
#endif
#if USES_SUBGROUPS
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#endif
#if USES_MATRICES
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#endif

#define w_bool bool
#define w_f32 float
#define w_i32 int
#define w_u32 uint
#define w_f16 float16_t
#define w_atomic_u32 uint
#define w_atomic_i32 int
#define w_vec2f vec2
#define w_vec2i ivec2
#define w_vec2u uvec2
#define w_vec2h f16vec2
#define w_vec2_bool bvec2
#define w_vec3u uvec3
#define w_vec4f vec4
#define w_vec4i ivec4
#define w_vec4u uvec4
#define w_vec4h f16vec4
#define w_vec4_bool bvec4

#define w_workgroup_id gl_WorkGroupID
#define w_num_workgroups gl_NumWorkGroups
#define w_local_invocation_index gl_LocalInvocationIndex

#define w_abs abs
#define w_acos acos
#define w_acosh acosh
#define w_asin asin
#define w_asinh asinh
#define w_atan atan
#define w_atanh atanh
#define w_ceil ceil
#define w_clamp clamp
#define w_cos cos
#define w_cosh cosh
#define w_dot dot
#define w_exp exp
#define w_exp2 exp2
#define w_floor floor
#define w_fma fma
#define w_fract fract
#define w_ldexp ldexp
#define w_log log
#define w_log2 log2
#define w_max max
#define w_min min
#define w_mix mix
#define w_pow pow
#define w_sign sign
#define w_sin sin
#define w_sinh sinh
#define w_sqrt sqrt
#define w_step step
#define w_tan tan
#define w_tanh tanh
#define w_trunc trunc
#define w_atomicAdd atomicAdd
#define w_atomicAnd atomicAnd
#define w_atomicMax atomicMax
#define w_atomicMin atomicMin
#define w_atomicOr atomicOr
#define w_atomicExchange atomicExchange
#define w_subgroupAdd subgroupAdd
#define w_subgroupMul subgroupMul
#define w_subgroupMax subgroupMax
#define w_subgroupMin subgroupMin
#define w_subgroupShuffle subgroupShuffle
#define w_subgroupShuffleXor subgroupShuffleXor
#define w_subgroupExclusiveAdd subgroupExclusiveAdd
#define w_subgroupInclusiveAdd subgroupInclusiveAdd
#define w_atan2 atan
#define w_inverseSqrt inversesqrt
#define w_round roundEven
#define w_reverseBits bitfieldReverse
#if USES_F16
#define w_pack2x16float(v) packFloat2x16(f16vec2(v)) // A conversion, which the module's rounding mode governs.
#else
#define w_pack2x16float packHalf2x16
#endif
#define w_unpack2x16float unpackHalf2x16
#define w_dot4I8Packed(a, b) dotPacked4x8EXT(int(a), int(b))
#define w_countOneBits(x) uint(bitCount(x))
#define w_firstLeadingBit(x) uint(findMSB(x))
#define w_atomicLoad(x) atomicOr(x, 0u)
#define w_atomicStore atomicExchange
#define w_workgroupBarrier barrier
uint before_barrier(uint value) { barrier(); return value; }
#define w_workgroupUniformLoad(x) before_barrier((barrier(), x))
#define w_storageBarrier() (memoryBarrierBuffer(), barrier())

// Spelled out, because GLSL's own are how a forbidden == on vectors is recognised.
bool w_any(bvec4 v) { return v.x || v.y || v.z || v.w; }
bool w_all(bvec4 v) { return v.x && v.y && v.z && v.w; }

// As in WGSL, both values are computed.
#define SELECT(T, B) T w_select(T no, T yes, bool which) { return mix(no, yes, B(which)); }
#define SELECT_LANES(T, B) SELECT(T, B) T w_select(T no, T yes, B which) { return mix(no, yes, which); }
SELECT(float, bool) SELECT(int, bool) SELECT(uint, bool)
SELECT_LANES(vec2, bvec2) SELECT_LANES(ivec2, bvec2) SELECT_LANES(uvec2, bvec2)
SELECT_LANES(vec4, bvec4) SELECT_LANES(ivec4, bvec4) SELECT_LANES(uvec4, bvec4)
#if USES_F16
SELECT(float16_t, bool) SELECT_LANES(f16vec4, bvec4)
#define w_bitcast_vec2h unpackFloat2x16
uint w_bitcast_u32(f16vec2 x) { return packFloat2x16(x); }
#endif

#define BITCASTS(F, I, U, FN, IN, UN) \
    F FN(U x) { return uintBitsToFloat(x); } F FN(I x) { return intBitsToFloat(x); } \
    I IN(F x) { return floatBitsToInt(x); } I IN(U x) { return I(x); } \
    U UN(F x) { return floatBitsToUint(x); } U UN(I x) { return U(x); }
BITCASTS(float, int, uint, w_bitcast_f32, w_bitcast_i32, w_bitcast_u32)
BITCASTS(vec2, ivec2, uvec2, w_bitcast_vec2f, w_bitcast_vec2i, w_bitcast_vec2u)
BITCASTS(vec4, ivec4, uvec4, w_bitcast_vec4f, w_bitcast_vec4i, w_bitcast_vec4u)

// These replace the functions of gpu/shader/prelude.wgsl.
uint high_product(uint a, uint b) {
    uint high, low;
    umulExtended(a, b, high, low);
    return high;
}
#define w_mul_hi high_product
#define w_lt_f lessThan
#define w_le_f lessThanEqual
#define w_eq_f equal
#define w_lt_i lessThan
#define w_le_i lessThanEqual
#define w_eq_i equal
#define w_lt_u lessThan
#define w_le_u lessThanEqual
#define w_eq_u equal
#define w_both(a, b) mix(bvec4(false), a, b)
#define w_either(a, b) mix(a, bvec4(true), b)
#define w_neither not

// Tensor cores, as cooperative matrices, which WGSL lacks. A shader that uses them declares the constants FRAGMENT_M, _N and _K.
// Offsets and strides count elements of the array, and rows are contiguous.
#define w_subgroup_index() gl_SubgroupID
#define w_subgroup_lane() gl_SubgroupInvocationID
#define w_subgroup_barrier subgroupBarrier
#define w_fragment_a coopmat<float16_t, gl_ScopeSubgroup, w_FRAGMENT_M, w_FRAGMENT_K, gl_MatrixUseA>
#define w_fragment_b coopmat<float16_t, gl_ScopeSubgroup, w_FRAGMENT_K, w_FRAGMENT_N, gl_MatrixUseB>
#define w_fragment_sum coopmat<float, gl_ScopeSubgroup, w_FRAGMENT_M, w_FRAGMENT_N, gl_MatrixUseAccumulator>
#define w_fragment_a_int8 coopmat<int8_t, gl_ScopeSubgroup, w_FRAGMENT_M, w_FRAGMENT_K, gl_MatrixUseA>
#define w_fragment_b_int8 coopmat<int8_t, gl_ScopeSubgroup, w_FRAGMENT_K, w_FRAGMENT_N, gl_MatrixUseB>
#define w_fragment_sum_int8 coopmat<int, gl_ScopeSubgroup, w_FRAGMENT_M, w_FRAGMENT_N, gl_MatrixUseAccumulator>
#define w_fragment_load(to, array, at, stride) coopMatLoad(to, array, at, stride, gl_CooperativeMatrixLayoutRowMajor)
#define w_fragment_load_columns(to, array, at, stride) coopMatLoad(to, array, at, stride, gl_CooperativeMatrixLayoutColumnMajor)
#define w_fragment_store(from, array, at, stride) coopMatStore(from, array, at, stride, gl_CooperativeMatrixLayoutRowMajor)
#define w_fragment_multiply coopMatMulAdd

// Signed bytes, which WGSL lacks too.
#define w_int8 int8_t
