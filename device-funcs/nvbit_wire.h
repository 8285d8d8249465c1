/* How the nvbit engine tells device code what to do. Plain C: the engine's Rust is generated from it. */
#pragma once

/* NVBit gives a launch 8 bytes. They are 0 if the launch is to be left alone. Otherwise they hold the
 * address of its first set of slots, and above that the numbers that lead to the other sets. The first
 * set starts with the launch's words. */
enum gpuinst_value {
  /* A graph node keeps its first value for good, so it gets the address of the real one plus this. */
  GPUINST_VALUE_INDIRECT = 1,
  /* The bit at which the distance between sets starts, in lines. */
  GPUINST_VALUE_STRIDE_AT = 49,
  GPUINST_VALUE_LINE_BYTES = 128,
  /* The bit at which the logarithm of the number of sets starts. */
  GPUINST_VALUE_SETS_AT = 60,
};

/* Flags of the counting probe. */
enum gpuinst_count {
  GPUINST_COUNT_THREADS = 1,
  GPUINST_COUNT_NEGATED = 2,
};

/* A probe's wrapper gets the launch's value, a 64-bit description, and a run of 32-bit operands: the
 * gate, those of the condition, and those of each argument. The description has one of these kinds for
 * the condition and for each argument, lowest first. Each kind is listed with its operands. */
enum gpuinst_kind {
  /* The value, or its two halves. */
  GPUINST_KIND_PLAIN,
  /* A bit for each predicate that is negated, and the two predicates. */
  GPUINST_KIND_HOLDS,
  /* The predicate register. */
  GPUINST_KIND_PREDICATES,
  /* The index of a word of the launch, and for 64 bits what to add to it. */
  GPUINST_KIND_WORD,
  /* The index of a slot. */
  GPUINST_KIND_SUM,
  /* The index of the word that holds the index of a slot. */
  GPUINST_KIND_LATE_SUM,
  /* Both halves of the base, the scale, both halves of the uniform part, and the offset. */
  GPUINST_KIND_ADDRESS,
  /* The same, for a sum that wraps at 32 bits. */
  GPUINST_KIND_SHORT_ADDRESS,
  /* The length, and that many values. */
  GPUINST_KIND_LIST,
};

enum gpuinst_description {
  GPUINST_DESCRIPTION_KIND_BITS = 4,
  /* The bit at which the number of the result's register starts. */
  GPUINST_DESCRIPTION_RESULT_AT = 52,
  /* The bit that is set if that register or predicate is uniform. */
  GPUINST_DESCRIPTION_UNIFORM_AT = 60,
};
