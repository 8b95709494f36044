//! Rewriting nodes for a newer version of the default domain.
//!
//! Most versions only add types or optional attributes. The changes that break a node are here.

use tensorscope_graph::{Attr, Attrs, DType, Node, Op, Scalar, Tensor, ValueId};

use crate::kinds::REDUCTIONS;
use crate::patch::{Patch, set_operand};
use crate::rule::{EXPORT_ONLY, Outcome, Pass, Rule, Stage, decline, require};
use crate::view::NodeRef;

const OLDEST_UPGRADED_OPSET: u32 = 7;

/// No outcome means that the node needs only its version changed.
pub(crate) const UPGRADE_OPSET: Rule = Rule {
    name: "upgrade-opset",
    pass: Pass::Prepare,
    summary: "Rewrites a node whose operator changed between the graph's opset and the wanted one.",
    targets: EXPORT_ONLY,
    stage: Stage::Whole,
    roots: &[],
    apply: upgrade,
};

struct Upgrade<'a> {
    old: NodeRef<'a>,
    new: Node,
    patch: Patch<'a>,
}

type Step = Result<(), &'static str>;

const UNKNOWN_TYPE: &str = "the type of its input is not known";

fn upgrade(old: NodeRef) -> Outcome {
    if old.opset < OLDEST_UPGRADED_OPSET {
        return decline("upgrades start from opset 7");
    }
    let patch = Patch::at(old);
    let mut upgrade = Upgrade { old, new: Node { opset: patch.opset(), ..(*old).clone() }, patch };
    if matches!(old.op, Op::Softmax | Op::LogSoftmax | Op::Hardmax) && upgrade.passes(13) {
        return upgrade.softmax();
    }
    if let Err(reason) = upgrade.rewrite() {
        return decline(reason);
    }
    let Upgrade { new, mut patch, .. } = upgrade;
    let is_same = (new.op, &new.inputs, &new.outputs, &new.attrs)
        == (old.op, &old.inputs, &old.outputs, &old.attrs);
    require(!is_same)?;
    patch.replace_node(old, new);
    patch.done()
}

impl Upgrade<'_> {
    /// Whether the upgrade goes past a change that came with `version`.
    fn passes(&self, version: u32) -> bool {
        self.old.opset < version && version <= self.new.opset
    }

    fn rewrite(&mut self) -> Step {
        match self.old.op {
            Op::Squeeze | Op::Unsqueeze | Op::ReduceSum if self.passes(13) => self.list("axes", 1),
            op if REDUCTIONS.contains(&op) && self.passes(18) => self.list("axes", 1),
            Op::Slice if self.passes(10) => {
                [("starts", 1), ("ends", 2), ("axes", 3)]
                    .into_iter()
                    .for_each(|(name, k)| self.list(name, k));
            }
            Op::TopK if self.passes(10) => self.list("k", 1),
            Op::Split => self.split(),
            Op::Pad if self.passes(11) => {
                self.list("pads", 1);
                self.number("value", 2)?;
            }
            Op::Clip if self.passes(11) => self.number("min", 1).and(self.number("max", 2))?,
            Op::Scatter if self.new.opset >= 11 => self.new.op = Op::ScatterElements,
            Op::Dropout if self.passes(12) || self.passes(10) => self.dropout()?,
            Op::BatchNormalization => self.batch_norm()?,
            Op::Upsample | Op::Resize => self.resize()?,
            Op::RoiAlign if self.passes(16) => {
                self.new.attrs.set("coordinate_transformation_mode", "output_half_pixel");
            }
            Op::GridSample if self.passes(20) => {
                let mode = self.old.attrs.text("mode").unwrap_or("linear");
                self.new.attrs.set("mode", mode.trim_start_matches("bi"));
            }
            Op::DFT if self.passes(20) => {
                let axis = Scalar::Int(self.old.attrs.int("axis").unwrap_or(1));
                self.new.attrs.remove("axis");
                set_operand(
                    &mut self.new,
                    2,
                    self.patch.constant(Tensor::scalar(DType::I64, axis)),
                );
            }
            Op::GroupNormalization if self.passes(21) => {
                self.group_norm().ok_or("its number of channels is not known")?
            }
            Op::Scan if self.passes(9) => return Err("Scan lost its batch axis in opset 9"),
            _ => {}
        }
        Ok(())
    }

    /// Makes an operand of a list attribute.
    fn list(&mut self, name: &str, position: usize) {
        let list = match self.new.attrs.remove(name) {
            Some(Attr::Ints(list)) => self.patch.ints(&list),
            Some(Attr::Int(number)) => self.patch.ints(&[number]),
            Some(Attr::Floats(list)) => self.patch.constant(Tensor::vector(&list)),
            _ => return,
        };
        set_operand(&mut self.new, position, list);
    }

    /// Makes an operand, of the input's type, of a float attribute.
    fn number(&mut self, name: &str, position: usize) -> Step {
        if let Some(Attr::Float(number)) = self.new.attrs.remove(name) {
            let dtype = self.old.input(0).and_then(|x| x.dtype()).ok_or(UNKNOWN_TYPE)?;
            set_operand(&mut self.new, position, self.patch.scalar(dtype, number.into()));
        }
        Ok(())
    }

    fn split(&mut self) {
        if self.passes(13) {
            self.list("split", 1);
        }
        if self.passes(18) && self.new.input(1).is_none() {
            self.new.attrs.set("num_outputs", self.old.outputs.len() as i64);
        }
    }

    fn drop_other_results(&mut self, reason: &'static str) -> Step {
        self.new.outputs.truncate(1);
        if self.old.has_one_result() { Ok(()) } else { Err(reason) }
    }

    fn dropout(&mut self) -> Step {
        if self.passes(12) {
            self.new.attrs.remove("ratio");
        }
        if self.passes(10) {
            self.drop_other_results("its mask changed type in opset 10")
        } else {
            Ok(())
        }
    }

    fn batch_norm(&mut self) -> Step {
        if self.passes(9) && self.new.attrs.remove("spatial") == Some(Attr::Int(0)) {
            return Err("statistics for each position were dropped in opset 9");
        }
        if self.passes(14) && self.old.given_outputs().count() > 1 {
            return Err("its training results changed in opset 14");
        }
        Ok(())
    }

    /// The scale and the bias went from one for each group to one for each channel.
    fn group_norm(&mut self) -> Option<()> {
        let width = self.old.input(0)?.extent(1)?.checked_div(self.old.attrs.int("num_groups")?)?;
        for position in [1, 2] {
            let column = self.patch.reshape(self.old.input(position)?.id, &[-1, 1]);
            let inputs = [column, self.patch.ints(&[1, width])];
            let spread = self.patch.op(Op::Expand, &inputs);
            set_operand(&mut self.new, position, self.patch.reshape(spread, &[-1]));
        }
        Some(())
    }

    fn resize(&mut self) -> Step {
        if self.passes(9) {
            self.list("scales", 1);
        }
        if self.old.op == Op::Upsample && self.new.opset >= 10 {
            self.new.op = Op::Resize;
        }
        if self.old.attrs.text("mode") == Some("bilinear") {
            self.new.attrs.set("mode", "linear");
        }
        if self.passes(11) {
            let scales = self.new.input(1);
            let empty = self.patch.constant(Tensor::vector::<f32>(&[]));
            self.new.inputs.truncate(1);
            self.new.inputs.extend([Some(empty).filter(|_| self.new.opset < 13), scales]);
            self.new.attrs.set("coordinate_transformation_mode", "asymmetric");
            self.new.attrs.set("nearest_mode", self.old_nearest_mode()?);
        } else if self.passes(13) {
            if self.old.attrs.text("coordinate_transformation_mode") == Some("tf_half_pixel_for_nn")
            {
                return Err("tf_half_pixel_for_nn was dropped in opset 13");
            }
            // Operands that were required, and so given as empty, became optional.
            let is_empty = |id: &mut ValueId| self.old.value(*id).extent(0) == Some(0);
            self.new.inputs.iter_mut().skip(1).for_each(|id| _ = id.take_if(is_empty));
        }
        Ok(())
    }

    /// Before opset 11, the nearest source was found by rounding down to enlarge and up to shrink.
    /// Scales that are computed as the graph runs are taken to enlarge.
    fn old_nearest_mode(&self) -> Result<&'static str, &'static str> {
        if self.old.op == Op::Upsample
            || self.old.attrs.text("mode").is_some_and(|m| m != "nearest")
        {
            return Ok("floor");
        }
        let scales = self.old.input(1).and_then(|scales| scales.known());
        let scales =
            scales.and_then(|known| known.iter().map(|k| Some(k.scalar()?.to_f64())).collect());
        let scales: Vec<f64> = scales.unwrap_or_default();
        match (scales.iter().any(|&scale| scale < 1.0), scales.iter().any(|&scale| scale > 1.0)) {
            (true, true) => Err("it enlarges and shrinks at once, which newer opsets round alike"),
            (true, false) => Ok("ceil"),
            (false, _) => Ok("floor"),
        }
    }

    /// Before opset 13, these worked on all the axes from `axis` on.
    fn softmax(mut self) -> Outcome {
        let (x, axis) = (self.old.input(0)?, self.old.attrs.int("axis").unwrap_or(1));
        let rest = self.old.axis(1).and_then(|axis| x.shape()?.get(axis + 1..));
        if axis == -1 || rest.is_some_and(|rest| rest.iter().all(|size| *size == 1)) {
            self.new.attrs.set("axis", axis);
            self.patch.replace_node(self.old, self.new);
            return self.patch.done();
        }
        let rows = self.patch.op_with(Op::Flatten, &[x.id], Attrs::default().with("axis", axis));
        self.new.attrs.set("axis", -1);
        set_operand(&mut self.new, 0, rows);
        let inputs =
            [self.patch.add(self.new, 1, Some(self.old))[0], self.patch.op(Op::Shape, &[x.id])];
        let result = self.patch.op(Op::Reshape, &inputs);
        self.patch.finish(result)
    }
}
