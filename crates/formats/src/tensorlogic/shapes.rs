//! Gives every tensor its axes, and restates every node with a label on each axis.

use rustc_hash::{FxHashMap, FxHashSet};
use tensorscope_graph::{NodeId, ReaderNote};

use super::extents::{Axis, Extents};
use super::file::{File, FileNode, is_vector_name, predicate, scalar};
use super::operation::{Action, Axes, Operation, Subscripts};
use super::ranks::{Demand, demands};
use crate::{Limit, ReadError};

pub enum Origin {
    Input { cardinality: Option<u64> },
    Scalar(f64),
    Computed,
}

/// An array. Several tensors of the file may name the same one.
pub struct Array<'a> {
    pub name: &'a str,
    pub origin: Origin,
    pub axes: Vec<Axis>,
}

/// A node. Its operands and result are positions in [`Program::arrays`].
pub struct Step<'a> {
    pub name: &'a str,
    pub operation: &'a str,
    pub action: Action,
    pub operands: Vec<usize>,
    pub terms: Vec<Subscripts>,
    pub output: Subscripts,
    pub result: usize,
}

#[derive(Default)]
pub struct Program<'a> {
    pub arrays: Vec<Array<'a>>,
    pub steps: Vec<Step<'a>>,
    /// The arrays that are not computed, in the order of the file's inputs and then its tensors.
    pub sources: Vec<usize>,
    pub outputs: Vec<usize>,
    pub extents: Extents,
    pub notes: Vec<ReaderNote>,
}

/// An array as one tensor sees it.
#[derive(Clone)]
struct View {
    array: usize,
    /// The variable on each axis, where it is known.
    letters: Option<Subscripts>,
}

pub fn infer<'a>(file: &'a File, operations: &[Operation<'a>]) -> Result<Program<'a>, ReadError> {
    let is_compiled =
        file.inputs.is_empty() && file.tensors.iter().any(|name| predicate(name).is_some());
    let mut written: FxHashSet<usize> = file.nodes.iter().map(|node| node.outputs[0]).collect();
    file.inputs.iter().for_each(|input| _ = written.remove(input));
    let mut shaper = Shaper {
        file,
        is_compiled,
        written,
        listed: file
            .inputs
            .iter()
            .enumerate()
            .map(|(position, &tensor)| (tensor, position))
            .collect(),
        demands: demands(file, operations),
        views: vec![None; file.tensors.len()],
        by_name: FxHashMap::default(),
        sources: Vec::new(),
        program: Program { extents: Extents::new(is_compiled), ..Program::default() },
    };
    for (node, operation) in file.nodes.iter().zip(operations) {
        shaper.step(node, operation)?;
    }
    for &tensor in &file.outputs {
        let output = shaper.view(tensor, None)?.array;
        shaper.program.outputs.push(output);
    }
    file.inputs.iter().try_for_each(|&tensor| shaper.view(tensor, None).map(drop))?;
    shaper.sources.sort_unstable();
    Ok(Program {
        sources: shaper.sources.into_iter().map(|(_, array)| array).collect(),
        ..shaper.program
    })
}

/// Labels that stand for positions. They are in a private use area, apart from any variable.
fn positions(range: std::ops::Range<usize>) -> Subscripts {
    range.filter_map(|position| char::from_u32(0xe000 + position as u32)).collect()
}

struct Shaper<'a> {
    file: &'a File,
    is_compiled: bool,
    /// Tensors that are not inputs and that some node writes.
    written: FxHashSet<usize>,
    listed: FxHashMap<usize, usize>,
    demands: Vec<Demand>,
    views: Vec<Option<View>>,
    by_name: FxHashMap<(&'a str, usize), usize>,
    sources: Vec<(usize, usize)>,
    program: Program<'a>,
}

/// A node's axes, labelled.
struct Labelling {
    terms: Vec<Subscripts>,
    output: Subscripts,
    /// The variables of the result.
    letters: Option<Subscripts>,
    /// Whether the labels are the file's own.
    is_written: bool,
}

impl<'a> Shaper<'a> {
    fn rank(&self, view: &View) -> usize {
        self.program.arrays[view.array].axes.len()
    }

    /// `beside` is the rank of the other operand of an elementwise node.
    fn view(&mut self, tensor: usize, beside: Option<usize>) -> Result<View, ReadError> {
        if let Some(view) = &self.views[tensor] {
            return Ok(view.clone());
        }
        let written_name = self.file.tensors[tensor].as_str();
        if self.written.contains(&tensor) {
            let problem = format!("tensor '{written_name}' is read before the node that writes it");
            return Err(ReadError::Invalid(problem));
        }
        let (name, letters) =
            predicate(written_name).map_or((written_name, None), |(n, l)| (n, Some(l)));
        let demand = self.demands[tensor];
        let is_zero = self.file.attribute(tensor, "zero") == Some("true")
            && beside.is_some()
            && demand.exact.is_none()
            && !self.listed.contains_key(&tensor);
        let value = scalar(written_name)
            .or(is_zero.then_some(0.0))
            .filter(|_| demand.exact.is_none_or(|rank| rank == 0));
        let stated = letters.as_ref().map(Vec::len).or(value.map(|_| 0)).or(demand.exact);
        let rank = stated.unwrap_or_else(|| self.assume_rank(name, beside, demand));
        Limit::check_rank(rank)?;

        let array = *self.by_name.entry((name, rank)).or_insert(self.program.arrays.len());
        if array == self.program.arrays.len() {
            let cardinality =
                self.file.attribute(tensor, "cardinality").and_then(|n| n.parse().ok());
            let origin = value.map_or(Origin::Input { cardinality }, Origin::Scalar);
            let axes = (0..rank).map(|_| self.program.extents.fresh()).collect();
            self.program.arrays.push(Array { name, origin, axes });
            let unlisted = self.file.inputs.len() + tensor;
            self.sources.push((self.listed.get(&tensor).copied().unwrap_or(unlisted), array));
        }
        for (&axis, &letter) in self.program.arrays[array].axes.iter().zip(letters.iter().flatten())
        {
            self.program.extents.attach(axis, letter);
        }
        Ok(self.views[tensor].insert(View { array, letters }).clone())
    }

    fn assume_rank(&mut self, name: &str, beside: Option<usize>, demand: Demand) -> usize {
        let rank = match beside {
            Some(1..) if is_vector_name(name) => 1,
            Some(rank @ 1..) => rank,
            _ => demand.likely.max(1),
        };
        let message = format!("The file does not fix the rank of '{name}', so {rank} is assumed.");
        let hint = "To state a rank, name the tensor with a letter for each axis, as in 'x[ab]'.";
        self.note("tensorlogic-assumed-rank", message, Some(hint), false);
        rank
    }

    fn step(&mut self, node: &'a FileNode, operation: &Operation<'a>) -> Result<(), ReadError> {
        let operands = self.operands(node, operation)?;
        let name = self.file.tensors[node.outputs[0]].as_str();
        let invalid =
            |problem| ReadError::Invalid(format!("the node that writes '{name}' {problem}"));
        let Labelling { terms, output, letters, is_written } = match &operation.axes {
            Axes::Labelled { terms, output } => Labelling {
                terms: terms.clone(),
                output: output.clone(),
                letters: Some(output.clone()),
                is_written: true,
            },
            Axes::Kept => self.align(&operands),
            Axes::Removed(axes) => self.remove(&operands, axes).map_err(invalid)?,
        };
        Limit::check_rank(output.len())?;
        let mut by_label = FxHashMap::default();
        for ((term, view), &tensor) in terms.iter().zip(&operands).zip(&node.inputs) {
            let axes = &self.program.arrays[view.array].axes;
            if axes.len() != term.len() {
                let (operand, rank, labels) = (&self.file.tensors[tensor], axes.len(), term.len());
                return Err(invalid(format!(
                    "gives {labels} labels to '{operand}', of rank {rank}"
                )));
            }
            for (&label, &axis) in term.iter().zip(axes) {
                self.program.extents.unify(*by_label.entry(label).or_insert(axis), axis);
                if is_written {
                    self.program.extents.attach(axis, label);
                }
            }
        }
        let extents = &mut self.program.extents;
        let mut broadcast = |label| {
            let axis = extents.fresh();
            extents.attach(axis, label);
            axis
        };
        let axes = output
            .iter()
            .map(|&l| by_label.get(&l).copied().unwrap_or_else(|| broadcast(l)))
            .collect();
        self.warn_of_product(name, operation);

        let result = self.program.arrays.len();
        self.program.arrays.push(Array { name, origin: Origin::Computed, axes });
        self.views[node.outputs[0]] = Some(View { array: result, letters });
        let operands = operands.iter().map(|view| view.array).collect();
        let (name, action, operation) = (node.name(), operation.action, operation.name);
        self.program.steps.push(Step { name, operation, action, operands, terms, output, result });
        Ok(())
    }

    /// Operands of known rank are taken first, because the others may follow them.
    fn operands(&mut self, node: &FileNode, operation: &Operation) -> Result<Vec<View>, ReadError> {
        let mut beside = None;
        if let (Axes::Kept, [_, _]) = (&operation.axes, &node.inputs[..]) {
            for &tensor in &node.inputs {
                let is_known = self.views[tensor].is_some()
                    || self.demands[tensor].exact.is_some()
                    || predicate(&self.file.tensors[tensor]).is_some();
                if is_known {
                    let view = self.view(tensor, None)?;
                    beside = Some(self.rank(&view));
                }
            }
        }
        node.inputs.iter().map(|&tensor| self.view(tensor, beside)).collect()
    }

    /// Labels the operands of an elementwise node.
    fn align(&mut self, operands: &[View]) -> Labelling {
        let widest = operands.iter().rev().max_by_key(|view| self.rank(view));
        let (rank, letters) =
            widest.map_or((0, None), |view| (self.rank(view), view.letters.clone()));
        if let ([left, right], true) = (operands, self.is_compiled)
            && let (Some(a @ [_, ..]), Some(b @ [_, ..])) =
                (left.letters.as_deref(), right.letters.as_deref())
            && a != b
        {
            let (left, right) = (String::from_iter(a), String::from_iter(b));
            if a.len() != b.len() {
                let message = format!(
                    "Operands over [{left}] and [{right}] were aligned by variable. TensorLogic's executor rejects this node."
                );
                self.note("tensorlogic-aligned-by-variable", message, None, false);
                let mut output = Subscripts::new();
                for &label in letters.iter().flatten().chain(a).chain(b) {
                    output.extend(Some(label).filter(|label| !output.contains(label)));
                }
                let terms = vec![a.to_vec(), b.to_vec()];
                return Labelling {
                    terms,
                    letters: Some(output.clone()),
                    output,
                    is_written: true,
                };
            }
            let message = format!(
                "Operands over [{left}] and [{right}] are combined by position, as TensorLogic's executor does, although their variables differ."
            );
            let hint = "The expression probably means them to be aligned by variable.";
            self.note("tensorlogic-misaligned-axes", message, Some(hint), true);
        }
        let terms = operands.iter().map(|view| positions(rank - self.rank(view)..rank)).collect();
        Labelling { terms, output: positions(0..rank), letters, is_written: false }
    }

    /// Labels the operand of a `Reduce`.
    fn remove(&mut self, operands: &[View], axes: &[u32]) -> Result<Labelling, String> {
        let [view] = operands else { return Err("needs exactly one operand".to_owned()) };
        let rank = self.rank(view);
        let mut is_kept = vec![true; rank];
        for &axis in axes {
            let letter = char::from_u32(axis)
                .filter(|letter| letter.is_alphabetic() && axis as usize >= rank);
            let by_letter = letter
                .zip(view.letters.as_ref())
                .and_then(|(letter, all)| all.iter().position(|&l| l == letter));
            let kept = is_kept.get_mut(by_letter.unwrap_or(axis as usize));
            *kept.ok_or_else(|| format!("reduces axis {axis} of a tensor of rank {rank}"))? = false;
            if let Some(letter) = letter {
                let message = format!(
                    "Axis {axis} is the character code of variable '{letter}', so that variable is reduced. TensorLogic's executor rejects this node."
                );
                self.note("tensorlogic-axis-is-letter", message, None, false);
            }
        }
        if axes.is_empty() && rank > 0 {
            let message = "This reduction lists no axes, so it only copies its operand.".to_owned();
            let hint =
                "TensorLogic writes this for hybrid-logic operators, where it means a reduction.";
            self.note("tensorlogic-empty-reduction", message, Some(hint), true);
        }
        let kept = |term: &Subscripts| {
            term.iter().zip(&is_kept).filter(|(_, kept)| **kept).map(|(l, _)| *l).collect()
        };
        let term = positions(0..rank);
        let (output, letters) = (kept(&term), view.letters.as_ref().map(kept));
        Ok(Labelling { terms: vec![term], output, letters, is_written: false })
    }

    /// The compiler writes a broadcast as an einsum even where it means no product.
    fn warn_of_product(&mut self, result: &str, operation: &Operation) {
        let (Action::Contract, Axes::Labelled { terms, .. }) = (operation.action, &operation.axes)
        else {
            return;
        };
        let is_broadcast = terms.len() == 2 && terms[0] != terms[1];
        let meant = match () {
            () if !self.is_compiled || !is_broadcast => return,
            () if result.starts_with("centered_") => "subtraction",
            () if result.starts_with("accum_") => "addition",
            () => return,
        };
        let message = format!(
            "'{result}' is computed as a product, but the compiler probably meant a broadcast {meant}."
        );
        let hint = "It runs as written, so its results will not be those of the expression.";
        self.note("tensorlogic-product-for-broadcast", message, Some(hint), true);
    }

    /// About the node in hand, or about the graph once the nodes are done.
    fn note(&mut self, code: &str, message: String, hint: Option<&str>, is_warning: bool) {
        let position = self.program.steps.len();
        let node = (position < self.file.nodes.len()).then_some(NodeId(position as u32));
        let (code, hint) = (code.to_owned(), hint.map(str::to_owned));
        self.program.notes.push(ReaderNote { code, message, hint, node, is_warning });
    }
}
