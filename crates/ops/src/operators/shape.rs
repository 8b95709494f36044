//! Reading a shape, and changing one without moving elements.

use super::prelude::*;
use crate::known::Known;

pub(super) const DEFINITIONS: Definitions = &[
    (Op::Identity, |b| Ok(b.operand(0).cloned().ok_or(OpError::MissingInput(0))?.into())),
    (Op::Shape, shape),
    (Op::Size, size),
    (Op::Reshape, reshape),
    (Op::Flatten, flatten),
    (Op::Squeeze, squeeze),
    (Op::Unsqueeze, unsqueeze),
];

fn shape(b: &mut Lowering) -> Result<Outputs> {
    let x = b.input(0)?;
    let rank = x.rank() as i64;
    let clamp = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let attrs = attrs::Shape::of(b.node);
    let start = clamp(attrs.start());
    let end = clamp(attrs.end().unwrap_or(rank));
    Ok(b.size_list(&x.shape[start..end.max(start)]).into())
}

fn size(b: &mut Lowering) -> Result<Outputs> {
    let count = b.input(0)?.element_count();
    Ok(b.map(DType::I64, &[], |_| count.into()).into())
}

fn reshape(b: &mut Lowering) -> Result<Outputs> {
    let x = b.input(0)?;
    let attrs = attrs::Reshape::of(b.node);
    let target = attrs.shape();
    let requested: Vec<Known> = match target.attribute {
        Some(sizes) => sizes.iter().map(|&size| Dim::from(size).into()).collect(),
        None => b.elements(&b.input(target.position)?)?.to_vec(),
    };
    let zero_copies = !attrs.allowzero();
    let (mut shape, mut inferred) = (Vec::with_capacity(requested.len()), None);
    for (axis, request) in requested.iter().enumerate() {
        shape.push(match request.dim() {
            Some(dim) if dim == -1 => {
                ensure!(inferred.replace(axis).is_none(), "its shape has more than one -1");
                Dim::ONE
            }
            Some(dim) if dim == 0 && zero_copies => {
                x.shape.get(axis).cloned().ok_or_else(|| {
                    invalid(format!("it copies axis {axis} of a tensor of shape {:?}", x.shape))
                })?
            }
            Some(dim) => dim,
            None => b.fresh_size(),
        });
    }
    if let Some(axis) = inferred {
        let rest = Dim::product(&shape);
        ensure!(rest != 0, "its shape has both a 0 and a -1");
        shape[axis] = x.element_count().floor_div(rest);
    } else if b.infers_only() {
        b.expect_equal(&x.element_count(), &Dim::product(&shape));
    }
    Ok(b.reshape(&x, &shape).into())
}

fn flatten(b: &mut Lowering) -> Result<Outputs> {
    let x = b.input(0)?;
    let axis = attrs::Flatten::of(b.node).axis();
    let axis = if axis == x.rank() as i64 { x.rank() } else { normalize_axis(axis, x.rank())? };
    let (outer, inner) = x.shape.split_at(axis);
    Ok(b.reshape(&x, &[Dim::product(outer), Dim::product(inner)]).into())
}

fn squeeze(b: &mut Lowering) -> Result<Outputs> {
    let x = b.input(0)?;
    let given = b.ints_of(attrs::Squeeze::of(b.node).axes())?;
    let axes = match given.filter(|axes| !axes.is_empty()) {
        Some(axes) => normalize_axes(&axes, x.rank())?,
        None if x.shape.iter().any(|dim| dim.fixed().is_none() && !dim.depends_on_data()) => {
            return Err(unsupported("its rank depends on the value of a dimension"));
        }
        None => (0..x.rank()).filter(|&axis| x.shape[axis] == 1).collect(),
    };
    for &axis in &axes {
        let size = &x.shape[axis];
        ensure!(size.fixed().is_none_or(|size| size == 1), "axis {axis} has size {size}, not 1");
    }
    Ok(b.reshape(&x, &without(&x.shape, &axes)).into())
}

fn unsqueeze(b: &mut Lowering) -> Result<Outputs> {
    let x = b.input(0)?;
    let axes =
        b.ints_of(attrs::Squeeze::of(b.node).axes())?.ok_or(OpError::MissingAttribute("axes"))?;
    let mut axes = normalize_axes(&axes, x.rank() + axes.len())?;
    axes.sort_unstable();
    let shape = axes.iter().fold(x.shape.to_vec(), |shape, &axis| inserted(&shape, axis, 1));
    Ok(b.reshape(&x, &shape).into())
}
