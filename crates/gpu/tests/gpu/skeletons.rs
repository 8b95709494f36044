//! Every skeleton and variant against the CPU, for both kinds of device.

use pollster::block_on;
use tensorscope_gpu::GpuOptions;
use tensorscope_graph::Graph;

use crate::cases::{compare, compare_variants, contractions, inputs_for, movements, rows};
use crate::{gpu, gpu_with};

fn for_both_kinds(cases: fn() -> Vec<(&'static str, Graph)>) {
    let mut gpu = gpu();
    for is_software in [true, false] {
        gpu.target.is_software = is_software;
        block_on(compare_variants(&gpu, cases()));
    }
}

#[test]
fn contractions_match_the_cpu() {
    for_both_kinds(contractions);
}

#[test]
fn row_kernels_and_attention_match_the_cpu() {
    for_both_kinds(rows);
}

#[test]
fn scans_sorts_and_scatters_match_the_cpu() {
    for_both_kinds(movements);
}

#[test]
fn cooperative_groups_reduce_without_subgroups() {
    let options = GpuOptions { no_subgroups: true, ..GpuOptions::default() };
    let gpu = gpu_with(GpuOptions { hardware_kernels: true, ..options });
    for (name, graph) in rows() {
        block_on(compare(&gpu, name, &graph, &inputs_for(&graph)));
    }
}
