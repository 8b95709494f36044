//! Reusing buffers of equal shape.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Which shapes are worth keeping buffers for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct PoolingPolicy {
    pub min_size_bytes: u64,
    pub max_size_bytes: u64,
    pub min_frequency: u64,
    /// The free fraction of memory below which an adaptive policy tightens.
    pub memory_pressure_threshold: f64,
    pub adaptive: bool,
}

impl PoolingPolicy {
    /// The names that [`PoolingPolicy::preset`] knows.
    pub const PRESETS: [&str; 4] = ["default", "conservative", "aggressive", "memory_constrained"];

    pub fn preset(name: &str) -> Option<PoolingPolicy> {
        match name {
            "default" => Some(PoolingPolicy::default()),
            "conservative" => Some(PoolingPolicy::conservative()),
            "aggressive" => Some(PoolingPolicy::aggressive()),
            "memory_constrained" => Some(PoolingPolicy::memory_constrained()),
            _ => None,
        }
    }

    pub fn conservative() -> PoolingPolicy {
        PoolingPolicy::new(16, 32, 5, 0.3, false)
    }

    pub fn aggressive() -> PoolingPolicy {
        PoolingPolicy::new(1, 128, 1, 0.1, true)
    }

    pub fn memory_constrained() -> PoolingPolicy {
        PoolingPolicy::new(8, 16, 3, 0.4, false)
    }

    /// Whether a shape of `bytes` that is requested `count` times is worth pooling.
    pub fn recommends(&self, bytes: u64, count: u64) -> bool {
        (self.min_size_bytes..=self.max_size_bytes).contains(&bytes) && count >= self.min_frequency
    }

    /// The policy when `free_fraction` of memory is free: tighter below the pressure threshold,
    /// looser above one half. A policy that is not adaptive never changes.
    #[must_use]
    pub fn adapted(mut self, free_fraction: f64) -> PoolingPolicy {
        if self.adaptive && free_fraction < self.memory_pressure_threshold {
            self.min_size_bytes = self.min_size_bytes.saturating_mul(2);
            self.max_size_bytes /= 2;
            self.min_frequency = self.min_frequency.saturating_add(2);
        } else if self.adaptive && free_fraction > 0.5 {
            self.min_size_bytes = self.min_size_bytes.saturating_sub(1024);
            self.max_size_bytes = self.max_size_bytes.saturating_mul(2);
        }
        self
    }

    fn new(min_kib: u64, max_mib: u64, min_frequency: u64, threshold: f64, adaptive: bool) -> Self {
        PoolingPolicy {
            min_size_bytes: min_kib << 10,
            max_size_bytes: max_mib << 20,
            min_frequency,
            memory_pressure_threshold: threshold,
            adaptive,
        }
    }
}

impl Default for PoolingPolicy {
    fn default() -> PoolingPolicy {
        PoolingPolicy::new(4, 64, 2, 0.2, true)
    }
}

/// Built from the plan's allocation trace. A signature is the extents joined by `x`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct PoolingReport {
    pub total_shapes_accessed: u64,
    pub total_accesses: u64,
    /// Most frequent first.
    pub recommended_shapes: Vec<String>,
    pub recommended_shapes_count: u64,
    /// Signature and count, most frequent first.
    pub top_10_shapes: Vec<(String, u64)>,
    /// The policy that was applied: the chosen one, adapted to the memory budget if there is one.
    pub policy: PoolingPolicy,
    /// The share of the memory budget that the model leaves free; `None` without a budget.
    pub free_memory_fraction: Option<f64>,
    /// Requests for recommended shapes over all requests: an upper bound.
    pub potential_hit_rate: f64,
    /// The share of requests that find a free buffer when the trace is replayed with lifetimes.
    pub replayed_hit_rate: f64,
}

impl PoolingReport {
    pub fn is_recommended(&self, signature: &str) -> bool {
        self.recommended_shapes.iter().any(|shape| shape == signature)
    }

    /// Writes its `Display` form to standard output.
    pub fn print(&self) {
        println!("{self}");
    }
}

impl fmt::Display for PoolingReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Shapes accessed: {}", self.total_shapes_accessed)?;
        writeln!(f, "Accesses: {}", self.total_accesses)?;
        writeln!(f, "Recommended shapes: {}", self.recommended_shapes_count)?;
        writeln!(
            f,
            "Potential hit rate: {:.1}% (an upper bound)",
            self.potential_hit_rate * 100.0
        )?;
        writeln!(f, "Replayed hit rate: {:.1}%", self.replayed_hit_rate * 100.0)?;
        writeln!(f, "Top shapes:")?;
        for (rank, (signature, count)) in (1..).zip(&self.top_10_shapes) {
            let shape = if signature.is_empty() { "scalar" } else { signature };
            let tick = if self.is_recommended(signature) { " ✓" } else { "" };
            writeln!(f, "{rank:>4}. {shape}: {count}{tick}")?;
        }
        writeln!(f, "Min size: {} bytes", self.policy.min_size_bytes)?;
        writeln!(f, "Max size: {} bytes", self.policy.max_size_bytes)?;
        write!(f, "Min frequency: {}", self.policy.min_frequency)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bounds(policy: PoolingPolicy) -> (u64, u64, u64) {
        (policy.min_size_bytes, policy.max_size_bytes, policy.min_frequency)
    }

    #[test]
    fn an_adaptive_policy_follows_free_memory() {
        let policy = PoolingPolicy::default();
        assert_eq!(bounds(policy.adapted(0.1)), (8192, 32 << 20, 4));
        assert_eq!(policy.adapted(0.2), policy);
        assert_eq!(policy.adapted(0.5), policy);
        assert_eq!(bounds(policy.adapted(0.6)), (3072, 128 << 20, 2));
        assert_eq!(PoolingPolicy::aggressive().adapted(1.0).adapted(1.0).min_size_bytes, 0);
        assert_eq!(PoolingPolicy::conservative().adapted(0.0), PoolingPolicy::conservative());
    }

    #[test]
    fn both_size_bounds_are_included() {
        let policy = PoolingPolicy::default();
        assert!(policy.recommends(4096, 2) && policy.recommends(64 << 20, 2));
        assert!(!policy.recommends(4095, 2) && !policy.recommends((64 << 20) + 1, 2));
        assert!(!policy.recommends(4096, 1));
    }

    #[test]
    fn the_printed_form_ticks_recommended_shapes() {
        let report = PoolingReport {
            recommended_shapes: vec!["64x256".into()],
            top_10_shapes: vec![("64x256".into(), 2), (String::new(), 1)],
            potential_hit_rate: 2.0 / 3.0,
            ..PoolingReport::default()
        };
        let text = report.to_string();
        assert!(text.contains("Potential hit rate: 66.7%"), "{text}");
        assert!(text.contains("   1. 64x256: 2 ✓\n   2. scalar: 1\nMin size: 4096"), "{text}");
    }
}
