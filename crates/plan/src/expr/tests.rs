use tensorscope_prim::BinaryOp;

use super::{ExprArena, ExprId, ExprNode, Substitution};

#[test]
fn a_position_survives_any_chain_of_reshapes() {
    let mut exprs = ExprArena::default();
    let mut indices = exprs.fresh_indices(&[2, 12, 10]);
    let (position, mut shape) = (exprs.ravel(&indices, &[2, 12, 10]), vec![2, 12, 10]);
    for next in [vec![2, 3, 4, 1, 10], vec![6, 40], vec![5, 3, 16], vec![240], vec![4, 6, 5, 2]] {
        (indices, shape) = (exprs.reshape(&indices, &shape, &next), next);
        assert_eq!(exprs.ravel(&indices, &shape), position, "{shape:?}");
    }
}

#[test]
fn neighbours_in_a_tile_share_their_line() {
    let mut exprs = ExprArena::default();
    let tile = exprs.axis(28);
    let [first, last] = [0, 6].map(|offset| {
        let position = exprs.scaled(tile, 7, offset);
        exprs.unravel(position, &[14, 14])
    });
    assert_eq!(first[0], last[0]);
    assert_eq!(exprs.scaled(first[1], 1, 6), last[1]);
    assert_eq!(*exprs.node(first[0]), ExprNode::Div(tile, 2));
}

/// Each expression is kept beside its values at every point, worked out without simplifying.
#[test]
fn simplifying_never_changes_a_value_or_leaves_its_range() {
    use BinaryOp::*;
    let points: Vec<[i64; 2]> = (0..12).flat_map(|x| (0..5).map(move |y| [x, y])).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..150 {
        let mut exprs = ExprArena::default();
        let axes = [exprs.axis(12), exprs.axis(5)];
        let mut made: Vec<(ExprId, Vec<i64>)> =
            (0..2).map(|k| (axes[k], points.iter().map(|point| point[k]).collect())).collect();
        for _ in 0..14 {
            let op =
                [Add, Add, Add, Sub, Mul, Mul, Div, Div, Rem, Rem, Min, Max][random.usize(..12)];
            let (a, left) = made[random.usize(made.len() / 2..made.len())].clone();
            let number = [2, 3, 4, 6, 12][random.usize(..5)];
            let (b, right) = match op {
                Add | Sub | Min | Max if random.u8(..3) > 0 => {
                    made[random.usize(..made.len())].clone()
                }
                _ => (exprs.int(number), vec![number; points.len()]),
            };
            let values = left.iter().zip(right).map(|(&a, b)| op.apply_int(a, b)).collect();
            made.push((exprs.binary(op, a, b), values));
        }
        for (number, point) in points.iter().enumerate() {
            let mut at = Substitution::default();
            axes.iter().zip(point).for_each(|(&axis, &value)| at.set(axis, exprs.int(value)));
            for (expr, values) in &made {
                let found = exprs.substitute(*expr, &mut at);
                let range = exprs.range(*expr).unwrap();
                assert_eq!(exprs.as_int(found), Some(values[number]));
                assert!((range.min..=range.max).contains(&values[number]));
            }
        }
    }
}
