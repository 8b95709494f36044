//! The library's interface as released. If this stops compiling, so does someone's program.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::iter::Sum;
use std::ops::Add;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tensorscope::report::*;
use tensorscope::{
    BackendSummary, CompilationStats, Error, GraphCostSummary, KernelOccupancyStats, Model,
    PoolingReport, Report, Settings,
};

/// `has_traits!(Type: Bound + Bound)`.
macro_rules! has_traits {
    ($type:ty: $($bounds:tt)+) => {{
        fn check<T: $($bounds)+>() {}
        check::<$type>();
    }};
}

/// Each record has these fields, of these types, and the traits that all records share.
macro_rules! records {
    ($($record:ident $([$($more:tt)+])? { $($field:ident: $type:ty),* $(,)? })*) => {$(
        has_traits!($record: Clone + Debug + Default + PartialEq + Send + Sync);
        has_traits!($record: Serialize + DeserializeOwned + JsonSchema);
        $(has_traits!($record: $($more)+);)?
        $(let _: fn($record) -> $type = |record| record.$field;)*
    )*};
}

#[test]
fn a_model_keeps_its_traits_and_methods() {
    has_traits!(Model: Clone + Debug + Send + Sync + Unpin + 'static);
    has_traits!(Error: std::error::Error + Send + Sync + Unpin + 'static);
    let _: fn(PathBuf) -> Result<Model, Error> = Model::load;
    let _: fn(&str, Vec<u8>) -> Result<Model, Error> = Model::from_bytes;
    let _: fn(&str) -> Result<Model, Error> = Model::from_link;
    let _: fn(&Model) -> &Settings = Model::settings;
    let _: fn(&Model, &Settings) -> Result<Report, Error> = Model::analyze;
    let _: fn(&Model, &Settings) -> Result<GraphCostSummary, Error> = Model::cost;
    let _: fn(&Model, &str, &Settings) -> Result<String, Error> = Model::link;
    let _: u32 = FORMAT_VERSION;
}

#[test]
fn the_reports_keep_their_methods() {
    has_traits!(CompilationStats: Display);
    has_traits!(PoolingReport: Display);
    has_traits!(Adapter: Display);
    has_traits!(CpuCheck: Display);
    has_traits!(FlopEstimate: Add<Output = FlopEstimate> + Sum);
    has_traits!(MemoryCostEstimate: Add<Output = MemoryCostEstimate> + Sum);

    let _: fn(u64, u64, u64, u64) -> FlopEstimate = FlopEstimate::new;
    let _: fn(u64, u64, u64) -> MemoryCostEstimate = MemoryCostEstimate::new;
    let _: fn(&GraphCostSummary, usize) -> Vec<&NodeCostEstimate> =
        GraphCostSummary::top_k_by_flops;
    let _: [fn(&GraphCostSummary) -> String; 3] = [
        GraphCostSummary::format_table,
        GraphCostSummary::memory_breakdown,
        GraphCostSummary::format_schedule,
    ];

    let _: [&str; 4] = OptimizationConfig::PRESETS;
    let _: fn(&str) -> Option<OptimizationConfig> = OptimizationConfig::preset;
    let _: [fn() -> OptimizationConfig; 3] = [
        OptimizationConfig::aggressive,
        OptimizationConfig::conservative,
        OptimizationConfig::none,
    ];

    let _: fn(&BackendSummary) -> Readiness = BackendSummary::readiness;
    let _: fn(&BackendSummary) -> Vec<u32> = BackendSummary::refused_nodes;

    let _: [&str; 4] = PoolingPolicy::PRESETS;
    let _: fn(&str) -> Option<PoolingPolicy> = PoolingPolicy::preset;
    let _: [fn() -> PoolingPolicy; 3] =
        [PoolingPolicy::aggressive, PoolingPolicy::conservative, PoolingPolicy::memory_constrained];
    let _: fn(&PoolingPolicy, u64, u64) -> bool = PoolingPolicy::recommends;
    let _: fn(PoolingPolicy, f64) -> PoolingPolicy = PoolingPolicy::adapted;
    let _: fn(&PoolingReport, &str) -> bool = PoolingReport::is_recommended;
    let _: fn(&MemoryReport) -> [(&'static str, u64); 5] = MemoryReport::strategies;
    let _: fn(&MemoryReport, u32) -> Vec<&BufferLifetime> = MemoryReport::alive_at;

    let _: fn(&KernelOccupancyStats) -> Option<f64> = KernelOccupancyStats::flops_per_second;
    let _: &str = Measurement::DEVICE_ID;
    let _: fn(&Measurement) -> Option<DeviceRates> = Measurement::rates;
    let _: for<'a> fn(&'a Measurement, &str) -> Option<&'a KernelDetail> = Measurement::detail;
    let _: fn(&Measurement) -> Measurement = Measurement::without_wgsl;
    let _: fn(&Calibration) -> f64 = Calibration::ridge_intensity;
    let _: fn(&Calibration) -> String = Calibration::timing_method;
    let _: fn(&DeviceRates, u64, u64) -> f64 = DeviceRates::roofline_ns;
    let _: fn(&DeviceRates, u64, u64) -> f64 = DeviceRates::predicted_ns;
    let _: fn(&DeviceRates, u64, u64) -> Bound = DeviceRates::bound;
}

#[test]
fn the_kernel_monitor_keeps_its_methods() {
    has_traits!(KernelMonitor<'static>: Clone + Debug + Default + Display);
    has_traits!(KernelSummary: Clone + Debug + PartialEq + Display);
    let launches = [KernelOccupancyStats::default()];
    let mut monitor = KernelMonitor::new(&launches);
    monitor.record(&launches[0]);
    let _: &[&KernelOccupancyStats] = monitor.launches("");
    let _: &BTreeMap<&str, Vec<&KernelOccupancyStats>> = monitor.all_launches();
    let _: Option<f32> = monitor.mean_occupancy("");

    let summary: KernelSummary = monitor.summaries().remove(0);
    assert_eq!(summary.launches, 2u64);
    let _: String = summary.kernel_name;
    let _: Option<f64> = summary.total_time_ns;
    let _: Option<String> = summary.advice;
    let _: [Option<f32>; 4] = [
        summary.achieved_occupancy,
        summary.efficiency_ratio,
        summary.memory_bandwidth_utilization,
        summary.arithmetic_intensity,
    ];
}

/// These enums are exhaustive, so a new variant would break a `match` as surely as a lost one.
#[test]
fn the_enums_keep_exactly_their_variants() {
    has_traits!(Bound: Copy + Debug + Eq + Serialize + DeserializeOwned);
    has_traits!(Extent: Clone + Debug + Display + Eq + Serialize + DeserializeOwned);
    has_traits!(Question: Copy + Debug + Default + Eq + Serialize + DeserializeOwned);
    has_traits!(Readiness: Copy + Debug + Display + Eq);
    has_traits!(Severity: Copy + Debug + Default + Ord + Serialize + DeserializeOwned);
    let _: fn(Bound) -> &'static str = Bound::name;
    let _ = |(Bound::Compute | Bound::Memory | Bound::Launch): Bound| ();
    let _ = |(Extent::Fixed(_) | Extent::Open(_)): Extent| ();
    let _ = |(Severity::Error | Severity::Warning | Severity::Note): Severity| ();
    let _ = |question: Question| match question {
        Question::WillItRun | Question::WhatIsSlow | Question::WillItFit => (),
        Question::WhatToChange => (),
    };
    let _ = |readiness: Readiness| match readiness {
        Readiness::Ready | Readiness::Unconfirmed | Readiness::FallsBack => (),
        Readiness::Blocked | Readiness::Unknown => (),
    };
}

#[test]
fn the_records_keep_their_fields_and_traits() {
    records! {
        Adapter { name: String, is_software: bool, max_buffer_bytes: u64, max_binding_bytes: u64 }
        BackendSummary {
            backend: String, title: String, legality: Option<Legality>, fused_ops: u64,
            missed_fusions: u64, missed: Vec<MissedFusion>, fusions: Option<Vec<FusionCount>>,
            refusals: Vec<Refusal>, caveats: Vec<Refusal>, placement: Option<Placement>,
            operators: Vec<OperatorSupport>, is_own: bool, sources: Vec<String>,
            validation: Option<String>, notes: Vec<String>,
        }
        Boundary { partition: u64, node: Option<u32>, bytes_in: Option<u64>, bytes_out: Option<u64> }
        BufferLifetime {
            name: String, nodes: Vec<u32>, shape: Vec<u64>, bytes: u64, first_step: u32, last_step: u32,
            arena_offset: u64, pool: u32, overwritten_in_place: bool,
        }
        Calibration {
            peak_flops_per_second: f64, peak_bytes_per_second: f64, launch_ns: f64, timer_step_ns: f64,
            uses_timestamps: bool, resident_invocations: u64,
        }
        CompilationStats {
            original_ops: u64, optimized_ops: u64, eliminated_ops: u64, fused_ops: u64,
            compilation_time_ms: f64, passes: Vec<PassStats>, rewrites: Vec<Rewrite>,
            declined: Vec<DeclinedRewrite>, launches_before: Option<u64>, launches_after: Option<u64>,
        }
        Contraction {
            nodes: Vec<u32>, equation: String, path: Vec<(u32, u32)>, multiply_adds: Option<u64>,
            left_to_right_multiply_adds: Option<u64>, largest_intermediate_elements: Option<u64>,
            optimal: bool,
        }
        CostAwareSchedule {
            order: Vec<u32>, critical_path: Vec<u32>, critical_path_flops: u64, parallelism_score: f64,
        }
        CostFormulas {
            multiply_adds: Option<String>, total_flops: Option<String>, output_bytes: Option<String>,
        }
        CostGroup {
            name: String, num_nodes: u64, flops: FlopEstimate, bytes: u64, parameters: u64,
            partial: bool,
        }
        CpuCheck {
            tensors_compared: u64, first_difference: Option<Divergence>, stopped: Option<String>,
        }
        DeclinedRewrite { rule: String, nodes: Vec<u32>, reason: String }
        Diagnostic {
            severity: Severity, code: String, message: String, node: Option<u32>,
            context: Option<String>, backend: Option<String>, hint: Option<String>,
        }
        Dimension { name: String, value: u64, assumed: bool, is_switch: bool, inputs: Vec<String> }
        Divergence {
            node_name: String, op: String, nodes: Vec<u32>, tensor: String, description: String,
        }
        Finding {
            question: Question, severity: Severity, text: String, size: String, measured: bool,
            nodes: Vec<u32>,
        }
        Fit {
            required_bytes: u64, budget_bytes: Option<u64>, fits_budget: Option<bool>,
            violations: Vec<LimitViolation>, largest: Vec<LargestDimension>,
        }
        FlopEstimate [Copy] {
            multiply_adds: u64, elementwise: u64, activations: u64, comparisons: u64, total_flops: u64,
        }
        FusionCount { pattern: String, count: u64 }
        GraphCostSummary {
            node_costs: Vec<NodeCostEstimate>, num_nodes: u64, total_flops: FlopEstimate,
            total_memory: MemoryCostEstimate, traffic_bytes: u64, peak_memory_bytes: u64,
            peak_live_bytes: u64, bottleneck_nodes: Vec<u32>, estimated_time_ns: Option<u64>,
            device: Option<String>, partial: bool, parameters: u64, parameter_bytes: u64,
            arithmetic_intensity: Option<f64>, by_operator: Vec<CostGroup>, by_scope: Vec<CostGroup>,
            schedule: CostAwareSchedule, formulas: CostFormulas,
        }
        GraphOutline { inputs: Vec<u32>, outputs: Vec<u32>, nodes: Vec<NodeInfo> }
        KernelDetail { kernel_name: String, wgsl: String, tuning: Vec<TuningTrial> }
        KernelOccupancyStats {
            kernel_name: String, workgroup_size: u32, workgroups_dispatched: u32,
            theoretical_occupancy: Option<f32>, achieved_occupancy: Option<f32>,
            efficiency_ratio: Option<f32>, memory_bandwidth_utilization: Option<f32>,
            arithmetic_intensity: f32, workgroup_memory_bytes: u32, limiter: String,
            occupancy_unreliable: bool, live_groups: Option<LiveGroups>, waves: Option<f32>,
            wave_efficiency: Option<f32>, tail_efficiency: Option<f32>, nodes: Vec<u32>, flops: u64,
            bytes: u64, time_ns: Option<f64>, time_spread_ns: Option<f64>, samples: u32, repeats: u32,
            predicted_time_ns: Option<f64>, bound: Option<Bound>, advice: Option<String>,
        }
        LargestDimension { name: String, value: Option<u64>, limited_by: String, confirmed: bool }
        Legality [Copy] {
            compile_ready: bool, common_ir_kinds: u64, unsupported_kinds: u64, rewritten_kinds: u64,
            native_kinds: u64,
        }
        LimitViolation {
            tensor: String, nodes: Vec<u32>, bytes: u64, limit: String, limit_bytes: u64,
            on_adapter: bool, is_weight: bool,
        }
        LiveGroups [Copy] { mean: f32, peak: u32, slowdown: Option<f32> }
        Measurement {
            adapter: Adapter, calibration: Option<Calibration>, dims: Vec<(String, u64)>,
            seeded_weights: bool, graph_time_ns: Option<f64>, graph_time_spread_ns: Option<f64>,
            details: Vec<KernelDetail>, cpu_check: Option<CpuCheck>, stopped: Option<String>,
        }
        MemoryCostEstimate [Copy] {
            input_bytes: u64, output_bytes: u64, workspace_bytes: u64, peak_bytes: u64,
        }
        MemoryReport {
            weight_bytes: u64, no_reuse_bytes: u64, pooled_by_shape_bytes: u64,
            pooled_by_size_bytes: u64, arena_bytes: u64, lower_bound_bytes: u64,
            graph_order_peak_bytes: u64, partial: bool, live_bytes: Vec<u64>, peak_step: u32,
            buffers: Vec<BufferLifetime>, fit: Fit,
        }
        MissedFusion { pattern: String, nodes: Vec<u32>, reason: String, bytes: Option<u64> }
        ModelInfo {
            name: String, format: String, producer: String, opsets: Vec<(String, u32)>,
            weights_absent: bool, missing_files: Vec<String>,
        }
        NodeCostEstimate {
            node_id: u32, op_name: String, output_shape: Option<Vec<Extent>>, flops: FlopEstimate,
            memory: MemoryCostEstimate, traffic_bytes: u64, is_bottleneck: bool, partial: bool,
            parameters: u64, arithmetic_intensity: Option<f64>, estimated_time_ns: Option<u64>,
        }
        NodeInfo {
            name: String, op: String, domain: String, scope: String, inputs: Vec<Option<u32>>,
            outputs: Vec<Option<u32>>, attributes: Vec<(String, String)>, parent: Option<(u32, String)>,
            origins: Vec<u32>,
        }
        OperatorSupport { op: String, nodes: u64, refused: u64, with_caveats: u64 }
        OptimizationConfig {
            enable_constant_folding: bool, enable_fusion: bool, enable_dce: bool, enable_cse: bool,
            enable_layout_opt: bool, enable_memory_planning: bool, disabled: Vec<String>,
            opset: Option<u32>, max_intermediate_elements: Option<u64>,
        }
        PassStats { name: String, rewrites: u64, nodes_removed: u64, nodes_added: u64 }
        Placement {
            partitions: u64, node_share: f64, flop_share: Option<f64>, boundary_bytes: u64,
            boundaries: Vec<Boundary>, host_nodes: Vec<u32>,
        }
        PlannedKernel { name: String, nodes: Vec<u32>, flops: u64, bytes: u64 }
        PoolingPolicy [Copy] {
            min_size_bytes: u64, max_size_bytes: u64, min_frequency: u64,
            memory_pressure_threshold: f64, adaptive: bool,
        }
        PoolingReport {
            total_shapes_accessed: u64, total_accesses: u64, recommended_shapes: Vec<String>,
            recommended_shapes_count: u64, top_10_shapes: Vec<(String, u64)>, policy: PoolingPolicy,
            free_memory_fraction: Option<f64>, potential_hit_rate: f64, replayed_hit_rate: f64,
        }
        Refusal { op: String, nodes: Vec<u32>, reason: String, fix: Option<String>, fatal: bool }
        Report {
            format_version: u32, release: String, model: ModelInfo, settings: Settings,
            dimensions: Vec<Dimension>, findings: Vec<Finding>, diagnostics: Vec<Diagnostic>,
            cost: GraphCostSummary, optimized_cost: GraphCostSummary, compilation: CompilationStats,
            contractions: Vec<Contraction>, backends: Vec<BackendSummary>, pooling: PoolingReport,
            memory: MemoryReport, planned_kernels: Vec<PlannedKernel>,
            kernels: Vec<KernelOccupancyStats>, measurement: Option<Measurement>,
            tensors: Vec<TensorInfo>, graph: GraphOutline, optimized_tensors: Vec<TensorInfo>,
            optimized_graph: GraphOutline, source: String,
        }
        Rewrite {
            rule: String, pass: String, nodes: Vec<u32>, nodes_removed: u64, nodes_added: u64,
            flops_saved: Option<i64>, bytes_saved: Option<i64>,
        }
        Settings {
            dims: BTreeMap<String, u64>, shapes: BTreeMap<String, Vec<u64>>, backends: Vec<String>,
            backend_tables: Vec<String>, optimization: OptimizationConfig, pooling: PoolingPolicy,
            memory_budget: Option<u64>, device: Option<String>,
        }
        TensorInfo {
            name: String, dtype: Option<String>, shape: Option<Vec<Extent>>, bytes: Option<u64>,
            is_constant: bool, value: Option<String>,
        }
        TuningTrial { variant: String, time_ns: Option<f64>, rejected: Option<String>, chosen: bool }
    }
}
