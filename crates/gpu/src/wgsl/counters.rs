//! The WGSL that counts live workgroups, for measuring occupancy.

/// The four `u32` of an instrumented shader's last binding, which must start as zeros.
pub const COUNTERS: &str = "struct Counters { live: atomic<u32>, peak: atomic<u32>, sum_low: atomic<u32>, sum_high: atomic<u32> }\n";

/// Opens the entry point. Each workgroup notes how many are alive as it starts, itself included.
pub const COUNT_IN: &str = "  if local == 0i {
    let live = atomicAdd(&counters.live, 1u) + 1u;
    atomicMax(&counters.peak, live);
    if atomicAdd(&counters.sum_low, live) > ~live { atomicAdd(&counters.sum_high, 1u); }
  }
";

/// Closes the entry point. A workgroup is alive until its last invocation has finished.
pub const COUNT_OUT: &str =
    "  workgroupBarrier();\n  if local == 0i { atomicSub(&counters.live, 1u); }\n";
