//! The planner on plain traces.

use tensorscope_report::{Adapter, BufferLifetime, PoolingPolicy, record};

use crate::memory::labels::{Labels, TensorLabel};
use crate::memory::planner::MemoryPlan;
use crate::memory::pools::Pools;
use crate::memory::trace::{Access, Allocation, Trace};
use crate::memory::{Capacity, Footprint, arena, order};

/// Each step is what it reads and the bytes of the tensor that it writes. Tensor 0 is the input
/// and the last is the output.
fn trace_of(input_bytes: u64, steps: &[(&[u32], u64)]) -> Trace {
    let sizes = [input_bytes].into_iter().chain(steps.iter().map(|step| step.1));
    let mut tensors: Vec<_> = sizes.map(|bytes| Allocation { bytes, held: false }).collect();
    tensors[steps.len()].held = true;
    let access = |(output, (reads, _)): (u32, &(&[u32], u64))| Access {
        reads: (*reads).into(),
        writes: [output].into_iter().collect(),
        ..Access::default()
    };
    Trace { tensors, steps: (1..).zip(steps).map(access).collect(), loops: Vec::new() }
}

fn footprint_within(trace: &Trace, reorder: bool, capacity: Capacity) -> Footprint {
    let label = |(index, tensor): (usize, &Allocation)| TensorLabel {
        name: index.to_string(),
        shape: vec![tensor.bytes / 4],
        bytes: tensor.bytes,
        ..TensorLabel::default()
    };
    let activations = trace.tensors.iter().enumerate().map(label).collect();
    let labels = Labels { activations, ..Labels::default() };
    MemoryPlan::new(trace, reorder).footprint(trace, &labels, PoolingPolicy::default(), capacity)
}

fn footprint(trace: &Trace, reorder: bool) -> Footprint {
    footprint_within(trace, reorder, Capacity::default())
}

fn random_trace(random: &mut fastrand::Rng, steps: usize, reach: u32) -> Trace {
    let sizes: Vec<u64> = (0..random.usize(1..8)).map(|_| random.u64(1..2000) * 16).collect();
    let tensor = |random: &mut fastrand::Rng| Allocation {
        bytes: sizes[random.usize(..sizes.len())],
        held: random.u32(..reach + 20) == 0,
    };
    let tensors = (0..random.usize(1..4)).map(|_| tensor(random)).collect();
    let mut trace = Trace { tensors, ..Trace::default() };
    for _ in 0..steps {
        let count = trace.tensors.len() as u32;
        let mut access = Access::default();
        access
            .reads
            .extend((0..random.u8(..4)).map(|_| random.u32(count.saturating_sub(reach)..count)));
        access.reads.sort_unstable();
        access.reads.dedup();
        access.may_overwrite.extend(access.reads.iter().copied().filter(|_| random.bool()));
        // Some steps fill in more of an earlier tensor, as the pieces of a long concatenation do.
        if random.u8(..10) == 0 && !access.reads.contains(&(count - 1)) && !trace.steps.is_empty() {
            access.writes.push(count - 1);
        } else {
            access.writes.extend(count..count + 1 + u32::from(random.u8(..8) == 0));
            trace.tensors.extend(access.writes.iter().map(|_| tensor(random)));
        }
        trace.steps.push(access);
    }
    trace
}

/// Runs the plan on a memory that only records who wrote where, so it shares no logic with it.
fn assert_reads_find_their_tensors(
    trace: &Trace,
    order: &[u32],
    place: impl Fn(u32) -> (u64, u64),
) {
    let overlap = |a: u32, b: u32| place(a).0 < place(b).1 && place(b).0 < place(a).1;
    let writers = |tensor| trace.steps.iter().filter(move |step| step.writes.contains(&tensor));
    let all = 0..trace.tensors.len() as u32;
    let mut intact: Vec<u32> = all.clone().filter(|&it| writers(it).next().is_none()).collect();
    assert!(intact.iter().all(|&a| intact.iter().all(|&b| a == b || !overlap(a, b))));
    let mut started = intact.clone();
    for access in order.iter().map(|&step| &trace.steps[step as usize]) {
        assert!(access.reads.iter().all(|read| intact.contains(read)), "an operand was lost");
        for &output in &access.writes {
            let may_share = |other| {
                other == output
                    || access.may_overwrite.contains(&other) && place(other) == place(output)
            };
            let mut others = access.reads.iter().chain(&access.writes).copied();
            assert!(others.all(|other| may_share(other) || !overlap(other, output)));
            assert_eq!(started.contains(&output), intact.contains(&output), "a part was lost");
            intact.retain(|&other| !overlap(other, output));
            intact.push(output);
            started.push(output);
        }
    }
    assert!(all.into_iter().all(|it| !trace.tensors[it as usize].held || intact.contains(&it)));
}

#[test]
fn no_plan_lets_two_live_tensors_share_bytes() {
    for seed in 0..400 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (steps, reach) = (random.usize(..60), random.u32(1..20));
        let trace = random_trace(random, steps, reach);
        let mut plan = MemoryPlan::new(&trace, seed % 4 != 0);
        if seed % 3 == 0 {
            // What a trace with too many pairs falls back to.
            (plan.conflicts, plan.pools) = (None, Pools::new(&plan.lifetimes.blocks, None));
        }
        let mut sorted = plan.order.clone();
        sorted.sort_unstable();
        assert_eq!(sorted, order::as_given(&trace));

        let bytes = |tensor: u32| trace.tensors[tensor as usize].bytes;
        assert_reads_find_their_tensors(&trace, &plan.order, |tensor| {
            assert!(bytes(tensor) <= plan.pools.sizes[plan.pool_of(tensor)]);
            (plan.pool_of(tensor) as u64, plan.pool_of(tensor) as u64 + 1)
        });
        let arena = arena::Arena::new(&plan.lifetimes, plan.conflicts.as_ref(), &plan.pools);
        assert_reads_find_their_tensors(&trace, &plan.order, |tensor| {
            let offset = arena.offsets[plan.lifetimes.block_of[tensor as usize] as usize];
            assert!(offset + bytes(tensor) <= arena.bytes);
            (offset, offset + bytes(tensor))
        });
    }
}

#[test]
fn the_figures_are_consistent() {
    for seed in 0..100 {
        let Footprint { memory, pooling } =
            footprint(&random_trace(&mut fastrand::Rng::with_seed(seed), 50, 8), true);
        let [no_reuse, by_shape, by_size, arena, bound] = memory.strategies().map(|it| it.1);
        assert!(
            [bound, arena, by_size, no_reuse].is_sorted()
                && [bound, by_shape, no_reuse].is_sorted()
        );
        assert!(bound <= memory.graph_order_peak_bytes);
        assert_eq!(memory.live_bytes[memory.peak_step as usize], bound);
        for (step, &live) in (0..).zip(&memory.live_bytes) {
            assert_eq!(memory.alive_at(step).iter().map(|it| it.bytes).sum::<u64>(), live);
        }
        assert!(pooling.replayed_hit_rate <= pooling.potential_hit_rate);
    }
}

#[test]
fn ordering_finishes_one_branch_before_it_starts_the_next() {
    let steps: [(&[u32], u64); 5] =
        [(&[0], 1000), (&[0], 1000), (&[1], 10), (&[2], 10), (&[3, 4], 10)];
    let trace = trace_of(10, &steps);
    assert_eq!(footprint(&trace, false).memory.lower_bound_bytes, 2010);
    let memory = footprint(&trace, true).memory;
    assert_eq!((memory.lower_bound_bytes, memory.graph_order_peak_bytes), (1020, 2010));
}

#[test]
fn only_a_dying_operand_is_overwritten() {
    let mut trace = trace_of(64, &[(&[0], 64), (&[1], 64), (&[1, 2], 64)]);
    trace
        .steps
        .iter_mut()
        .for_each(|step| step.may_overwrite = step.reads.iter().copied().collect());
    let memory = footprint(&trace, true).memory;
    let overwritten = |it: &BufferLifetime| it.overwritten_in_place;
    assert_eq!(
        memory.buffers.iter().map(overwritten).collect::<Vec<_>>(),
        [true, true, false, false]
    );
    assert_eq!((memory.no_reuse_bytes, memory.pooled_by_size_bytes), (256, 128));
}

#[test]
fn the_replay_counts_first_allocations_as_misses() {
    let trace = trace_of(8192, &[(&[0], 8192), (&[1], 8192), (&[2], 8192), (&[3], 16)]);
    let Footprint { memory, pooling } = footprint(&trace, true);
    assert_eq!((pooling.total_accesses, pooling.total_shapes_accessed), (5, 2));
    assert_eq!(pooling.top_10_shapes, [("2048".to_owned(), 4), ("4".to_owned(), 1)]);
    assert_eq!(pooling.recommended_shapes, ["2048"]);
    assert_eq!((pooling.potential_hit_rate, pooling.replayed_hit_rate), (0.8, 0.4));
    assert_eq!(memory.pooled_by_shape_bytes, 2 * 8192 + 16);
}

#[test]
fn a_tight_budget_tightens_the_policy() {
    let trace = trace_of(4096, &[(&[0], 4096)]);
    let within = |budget| {
        footprint_within(&trace, true, Capacity { budget_bytes: Some(budget), adapter: None })
    };
    assert_eq!(within(8191).memory.fit.fits_budget, Some(false));
    let (tight, loose) = (within(8192), within(32768));
    assert_eq!(tight.memory.fit.fits_budget, Some(true));
    assert_eq!(
        (tight.pooling.recommended_shapes_count, tight.pooling.policy.min_frequency),
        (0, 4)
    );
    assert_eq!(
        (loose.pooling.recommended_shapes_count, loose.pooling.free_memory_fraction),
        (1, Some(0.75))
    );
}

#[test]
fn limits_are_checked_by_default_and_on_the_adapter() {
    let adapter = record!(Adapter { max_buffer_bytes: 1 << 30, max_binding_bytes: 1 << 30 });
    let capacity = Capacity { budget_bytes: None, adapter: Some(&adapter) };
    let trace = trace_of(128 << 20, &[(&[0], 200 << 20), (&[1], u64::MAX)]);
    let violations = footprint_within(&trace, true, capacity).memory.fit.violations;
    let found: Vec<_> =
        violations.iter().map(|it| (&*it.tensor, it.limit_bytes >> 20, it.on_adapter)).collect();
    let largest = [("2", 1024, true), ("2", 1024, true), ("2", 128, false), ("2", 256, false)];
    assert_eq!(found, [&largest[..], &[("1", 128, false)]].concat());
}

/// Quadratic work would take hours here, whether few tensors are alive at once or nearly all.
#[test]
fn a_hundred_thousand_buffers_are_planned() {
    for reach in [4, 100_000] {
        let memory =
            footprint(&random_trace(&mut fastrand::Rng::with_seed(1), 100_000, reach), true).memory;
        assert!(memory.buffers.len() >= 100_000);
        assert!(memory.arena_bytes <= memory.lower_bound_bytes * 5 / 4);
    }
}
